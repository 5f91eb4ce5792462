// The part of `Controller` that changes its plan, or replaces its processes, between runs.

#include <algorithm>

#include "daqling_core/control/controller.hpp"

namespace daqling {
namespace {

/// Blanks what a node reads anew at the start of each run. Whatever is not named here needs new processes.
ModuleSpec without_what_each_run_reads(ModuleSpec spec, bool holds_a_resource) {
    spec.finite = spec.matched_by_time = spec.matched_by_sequence = false;
    spec.cpus = {};
    for (auto& input : spec.inputs) {
        input.stream = {};
    }
    spec.output.reset();
    // There is no telling which of these a socket or a device was made from.
    if (!holds_a_resource) {
        spec.settings = spec.findings = Value{};
    }
    return spec;
}

/// All of a module that is settled at configure.
std::string lasting_part(const PlannedModule& module, const Registry& registry) {
    const ModuleSpec& spec = module.spec;
    const bool holds_a_resource = spec.is_link_end() || registry.at(spec.type).acquire != nullptr;
    Value part = without_what_each_run_reads(spec, holds_a_resource).write();
    if (spec.output) {
        part.add("locks_its_ring", spec.output->live);
        part.add("room_for_sources", spec.inputs.empty() ? spec.output->most_sources() : 0);
    }
    part.add("process", module.process);
    part.add("host", module.host);
    part.add("restartable", module.on_failure == OnFailure::restart);  // The launcher must know.
    return part.dump();
}

bool has_same_hosts(const Plan& old, const Plan& plan) {
    const auto text = [](const HostEntry& host) { return host.name + host.write().dump(); };
    return std::ranges::equal(old.hosts, plan.hosts, {}, text, text) && old.encrypts == plan.encrypts &&
           old.ports.write().dump() == plan.ports.write().dump();
}

bool fits_same_nodes(const Plan& old, const Plan& plan) {
    return old.processes == plan.processes && old.registry->folders() == plan.registry->folders() &&
           std::ranges::equal(
               old.modules, plan.modules, {}, [&](const auto& module) { return lasting_part(module, *old.registry); },
               [&](const auto& module) { return lasting_part(module, *plan.registry); });
}

}  // namespace

void Controller::use_launcher(Launcher launcher) {
    const std::scoped_lock change{change_mutex_};
    launcher_ = std::move(launcher);
}

bool Controller::reconfigure(Plan plan) {
    const std::scoped_lock change{change_mutex_};
    std::unique_lock lock{mutex_};
    if (state_ != State::error || !launcher_.start) {
        require(State::ready, "change the configuration");
    }
    plan.name = plan_.name;
    plan.topology.set("name", plan.name);
    const Busy busy{*this, "configuring"};
    if (!is_damaged() && has_same_hosts(plan_, plan)) {
        if (fleet_) {
            fleet_->place(plan);
        }
        if (fits_same_nodes(plan_, plan) && retune(plan)) {
            return false;
        }
    }
    if (options_.launch == Launch::external && !launcher_.start) {
        throw Error{"this change needs new processes, and the system has no launcher for them"};
    }
    Plan old = plan_;
    lock.unlock();
    try {
        relaunch(std::move(plan));
    } catch (const std::exception& refusal) {
        try {
            relaunch(std::move(old));
        } catch (const std::exception& error) {
            throw Error{"{}\nThe old configuration does not come back either: {}", refusal.what(), error.what()};
        }
        throw Error{"{}\nThe system is configured as it was before.", refusal.what()};
    }
    return true;
}

bool Controller::is_damaged() const {
    return state_ == State::error || !links_ ||
           std::ranges::any_of(plan_.modules, [this](const auto& module) { return links_->has_died(module.process); });
}

void Controller::repair() {
    std::unique_lock lock{mutex_};
    if (run_ || !launcher_.start || !is_damaged()) {
        return;
    }
    const Busy busy{*this, "configuring"};
    Plan plan = plan_;
    lock.unlock();
    relaunch(std::move(plan));
}

bool Controller::retune(const Plan& plan) {
    if (!links().ask("retune", specs_by_process(plan), options_.patience).empty()) {
        state_ = State::error;  // Some nodes may have the new settings.
        return false;
    }
    {
        const std::scoped_lock board{board_mutex_};
        plan_ = plan;
    }
    try {
        if (fleet_) {
            fleet_->brief(plan_);
        }
        watch_modules();
    } catch (const std::exception&) {
        state_ = State::error;
        throw;
    }
    return true;
}

void Controller::relaunch(Plan plan) {
    try {
        std::unique_lock lock{mutex_};
        dismiss_nodes();
        state_ = State::booted;
        lock.unlock();
        if (launcher_.stop) {
            launcher_.stop();
        }

        lock.lock();
        for (const auto& module : plan_.modules) {
            std::filesystem::remove(workspace_.ring(module.spec.name));
            std::filesystem::remove(workspace_.status(module.spec.name));
        }
        plan_ = std::move(plan);
        await_nodes();
        lock.unlock();
        if (launcher_.start) {
            launcher_.start();
        }
        configure();
    } catch (const std::exception&) {
        const std::scoped_lock lock{mutex_};
        state_ = State::error;
        throw;
    }
}

}  // namespace daqling
