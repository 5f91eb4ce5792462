#include "daqling_core/control/run_control.hpp"

#include <algorithm>
#include <thread>

#include "daqling_core/platform/file.hpp"

namespace daqling {
namespace {

/// After an abort, modules have only what they already hold to write out.
constexpr Duration abort_patience = std::chrono::seconds{2};

/// Whether it has a part in the run still to play. One that is `ready` has not yet heard that it will not start.
bool is_unfinished(const ModuleSnapshot& module) { return is_active(module.phase) || module.phase == Phase::ready; }

}  // namespace

RunControl::RunControl(const Plan& plan, NodeLinks& links, const Monitor& monitor, RunInfo info, Duration patience)
    : plan_{plan},
      links_{links},
      monitor_{monitor},
      patience_{patience},
      record_{.info = std::move(info), .started = std::chrono::system_clock::now()},
      mourned_(plan.processes.size()) {}

bool RunControl::start() {
    const RunInfo& run = record_.info;
    const auto faults = links_.ask_all(
        "prepare", patience_,
        Value::object({{"run", run.number}, {"folder", run.folder.string()}, {"topology", run.topology}}));
    if (!faults.empty()) {
        left_damage_ = true;
        fail(faults);
        return false;
    }
    return std::ranges::all_of(plan_.start_order, [this](const auto& group) { return start_group(group); });
}

bool RunControl::start_group(const std::vector<std::size_t>& group) {
    std::map<std::size_t, Value> requests;
    for (const auto index : group) {
        const auto& module = plan_.modules[index];
        Value& request =
            requests.try_emplace(module.process, Value::object({{"modules", Value::list()}})).first->second;
        request.find("modules")->push(module.spec.name);
    }
    auto faults = links_.ask("start", std::move(requests), patience_);
    const auto deadline = Clock::now() + patience_;
    bool all_started = faults.empty();
    for (const auto index : group) {
        const auto& module = plan_.modules[index];
        while (monitor_.phase(index) == Phase::starting && !links_.has_died(module.process) &&
               Clock::now() < deadline) {
            std::this_thread::sleep_for(std::chrono::microseconds{200});
        }
        const Phase phase = monitor_.phase(index);
        if (phase == Phase::starting && !links_.has_died(module.process)) {
            faults.push_back(fmt::format("{}: did not start in {:.3g} s", module.spec.name, to_seconds(patience_)));
        }
        const bool is_given_up = module.is_expendable && (phase == Phase::failed || links_.has_died(module.process));
        all_started = all_started && (phase == Phase::running || phase == Phase::finished || is_given_up);
    }
    if (!all_started) {
        fail(faults);
    }
    return all_started;
}

void RunControl::request_stop(const std::string& reason) {
    if (stage_ == Stage::running) {
        stage_ = Stage::draining;
        record_.ended_because = reason;
        senders_moved_at_ = Clock::now();
        watch_.forgive(senders_moved_at_);
        links_.tell_all("stop");
    }
}

void RunControl::fail(const std::vector<std::string>& failures) {
    record_.failures.insert(record_.failures.end(), failures.begin(), failures.end());
    request_stop("of a failure");
}

std::vector<ModuleSnapshot> RunControl::look() {
    for (const auto& module : plan_.modules) {
        const std::size_t process = module.process;
        if (mourned_[process] || !links_.has_died(process)) {
            continue;
        }
        mourned_[process] = true;
        left_damage_ = true;
        auto death = fmt::format(R"(process "{}" (pid {}) died)", plan_.processes[process], links_.pid(process));
        if (module.is_expendable) {
            record_.borne_deaths.emplace(process, std::move(death));
        } else {
            fail({death});
        }
    }
    auto modules = monitor_.snapshots();
    for (std::size_t index = 0; index < modules.size(); ++index) {
        if (mourned_[plan_.modules[index].process]) {
            modules[index].phase = Phase::failed;
        }
    }
    return modules;
}

bool RunControl::supervise() {
    const auto modules = look();
    const auto now = Clock::now();
    watch_.observe(modules, now);
    decide_whether_to_stop(modules);
    if (stage_ == Stage::aborting) {
        const bool unfinished = std::ranges::any_of(modules, is_unfinished);
        const bool overdue = now - aborted_at_ > abort_patience;
        left_damage_ = left_damage_ || (unfinished && overdue);
        return !unfinished || overdue;
    }
    close_readers_if_due(modules);
    if (watch_.deadlocked()) {
        fail({monitor_.explain_deadlock(modules)});
        abort();
    } else if (stage_ == Stage::draining && std::ranges::none_of(modules, is_unfinished)) {
        return true;
    } else if (stage_ == Stage::draining && watch_.stalled_for(now) > patience_) {
        name_stragglers(modules);
        abort();
    }
    return false;
}

void RunControl::decide_whether_to_stop(const std::vector<ModuleSnapshot>& modules) {
    std::size_t finite = 0;
    std::size_t ended = 0;
    for (std::size_t index = 0; index < modules.size(); ++index) {
        if (has_failed(modules[index]) && !plan_.modules[index].is_expendable) {
            fail({});
        }
        if (plan_.modules[index].spec.finite) {
            ++finite;
            ended += is_active(modules[index].phase) ? 0 : 1;
        }
    }
    if ((finite > 0 && ended == finite) || std::ranges::none_of(modules, is_unfinished)) {
        request_stop("its sources ended");
    }
}

void RunControl::close_readers_if_due(const std::vector<ModuleSnapshot>& modules) {
    if (stage_ != Stage::draining || readers_closed_) {
        return;
    }
    // A live reader's steps would hide a sender that is stuck, so only the others' count here.
    std::uint64_t steps = 0;
    bool unfinished = false;
    for (std::size_t index = 0; index < modules.size(); ++index) {
        if (!plan_.modules[index].fed_live) {
            steps += modules[index].steps;
            unfinished = unfinished || is_unfinished(modules[index]);
        }
    }
    if (std::exchange(senders_steps_, steps) != steps) {
        senders_moved_at_ = Clock::now();
    }
    if (!unfinished || Clock::now() - senders_moved_at_ > patience_ / 2) {
        readers_closed_ = true;
        links_.tell_all("close");
    }
}

void RunControl::name_stragglers(const std::vector<ModuleSnapshot>& modules) {
    // A module that is seen to wait for another is that one's victim. If all of them are, none can be spared.
    std::vector<std::string> unfinished;
    std::vector<std::string> stuck;
    for (std::size_t index = 0; index < modules.size(); ++index) {
        if (is_unfinished(modules[index])) {
            unfinished.push_back(fmt::format("{}: did not stop, and made no progress for {:.3g} s",
                                             plan_.modules[index].spec.name, to_seconds(patience_)));
            if (!watch_.waits_for_another(index, modules[index], 2)) {
                stuck.push_back(unfinished.back());
            }
        }
    }
    fail(stuck.empty() ? unfinished : stuck);
}

void RunControl::abort() {
    stage_ = Stage::aborting;
    aborted_at_ = Clock::now();
    links_.tell_all("abort");
}

Value RunControl::conclude() {
    record_.stopped = std::chrono::system_clock::now();
    const auto modules = look();
    Value report = make_report(plan_, record_, modules);
    try {
        if (const Value plots = monitor_.plots(); !plots.as_object().empty()) {
            replace_file(record_.info.folder / "plots.json", plots.dump() + '\n');
        }
        replace_file(record_.info.folder / "report.json", report.dump(true) + '\n');
    } catch (const std::exception& error) {
        record_.failures.push_back(fmt::format("the report is not on disk: {}", error.what()));
        report = make_report(plan_, record_, modules);
    }
    return report;
}

}  // namespace daqling
