// The part of `Controller` that tells how the system is doing.

#include "daqling_core/control/controller.hpp"

namespace daqling {
namespace {

constexpr Duration longest_wait_for_fresh_status = std::chrono::milliseconds{50};

}  // namespace

Value Controller::status() const {
    const auto deadline = Clock::now() + longest_wait_for_fresh_status;
    std::unique_lock lock{mutex_, std::defer_lock};
    while (!lock.try_lock() && Clock::now() < deadline) {
        std::this_thread::sleep_for(std::chrono::milliseconds{1});
    }
    if (lock) {
        post_status();
    }
    const std::scoped_lock board{board_mutex_};
    Value status = posted_status_;
    if (!lock && monitor_ && busy_ != busy_starting) {
        // Whoever has the lock waits for a node, and little but the counters has changed since it took it.
        monitor_->refresh(status.find("modules")->as_object());
    }
    if (fleet_) {
        status.set("hosts", fleet_->describe_hosts());
    }
    const char* doing = busy_;
    status.add("busy", doing == nullptr ? Value{} : Value{doing});
    return status;
}

void Controller::post_status() const {
    Value status = make_status();
    const auto progress =
        run_ ? RunProgress::measure(plan_, monitor_->snapshots(), stopwatch_.elapsed(Clock::now())) : progress_;
    status.add("limits", limits_.write());
    status.add("progress", progress.write());
    status.add("runs_left", runs_left_ ? Value{*runs_left_} : Value{});
    const std::scoped_lock board{board_mutex_};
    posted_status_ = std::move(status);
}

State Controller::state_of(const PlannedModule& module, const ModuleSnapshot& snapshot) const {
    if (!monitor_) {
        return State::booted;
    }
    if (links_->has_died(module.process) || has_failed(snapshot) || (run_ && run_->is_restarting(module.process))) {
        return State::error;
    }
    if (!is_active(snapshot.phase)) {
        return State::ready;
    }
    return state_ == State::paused ? State::paused : State::running;
}

Value Controller::make_status() const {
    const auto snapshots = monitor_ ? monitor_->snapshots() : std::vector<ModuleSnapshot>(plan_.modules.size());
    Value modules = Value::object();
    for (std::size_t index = 0; index < snapshots.size(); ++index) {
        const auto& module = plan_.modules[index];
        if (module.spec.is_link_end()) {
            continue;
        }
        Value entry = Value::object({{"type", module.spec.type},
                                     {"state", name_of(state_of(module, snapshots[index]))},
                                     {"pid", links_ ? links_->pid(module.process) : 0},
                                     {"on_failure", name_of(module.on_failure)},
                                     {"counters", Value::object()}});
        if (!module.replica_of.empty()) {
            entry.add("replica_of", module.replica_of);
        }
        if (!plan_.hosts.empty()) {
            entry.add("host", plan_.hosts[module.host].name);
        }
        if (monitor_) {
            monitor_->describe(index, snapshots[index], entry);
        }
        modules.add(module.spec.name, std::move(entry));
    }
    Value status = Value::object({{"name", plan_.name},
                                  {"state", name_of(state_)},
                                  {"run", last_run_.number == 0 ? Value{} : Value{last_run_.number}},
                                  {"stopping", run_ && run_->stopping()},
                                  {"modules", std::move(modules)}});
    if (!plan_.hosts.empty()) {
        status.add("hosts", Value::object());
        status.add("crossings", write_crossings(plan_, snapshots));
    }
    describe_run(snapshots, status);
    return status;
}

void Controller::describe_run(const std::vector<ModuleSnapshot>& modules, Value& status) const {
    status.set("links", monitor_ ? monitor_->describe_links(modules) : Value::list());
    if (run_) {
        run_->describe(modules, status);
        return;
    }
    status.set("verdict", report_.is_null() ? Value{} : report_.at("status"));
    status.set("bottleneck", {});
    for (const auto* key : {"problems", "alarms"}) {
        status.set(key, report_.is_null() ? Value::list() : report_.at(key));
    }
}

Value Controller::plots() const {
    std::unique_lock board{board_mutex_};
    if (!monitor_ || busy_ == busy_starting) {
        return Value::object();
    }
    const auto gauges = monitor_->gauges();
    if (fleet_) {
        board.unlock();  // It waits for the hosts, which know themselves when not to read.
    }
    return gauges->plots();
}

}  // namespace daqling
