#include "daqling_core/control/run_control.hpp"

#include <algorithm>
#include <set>
#include <thread>

#include "daqling_core/control/abandoned_run.hpp"
#include "daqling_core/control/run_folder.hpp"

namespace daqling {
namespace {

/// After an abort, modules have only what they already hold to write out.
constexpr Duration abort_patience = std::chrono::seconds{2};
constexpr Duration time_between_judgements = std::chrono::milliseconds{100};
constexpr Duration time_between_notes = std::chrono::seconds{1};

}  // namespace

RunControl::RunControl(const Plan& plan, NodeLinks& links, const Monitor& monitor, Fleet* fleet, AlarmActions& actions,
                       RunInfo info, std::filesystem::path workspace, Duration patience)
    : plan_{plan},
      links_{links},
      monitor_{monitor},
      fleet_{fleet},
      workspace_{std::move(workspace)},
      patience_{patience},
      record_{.info = std::move(info), .started = std::chrono::system_clock::now()},
      closing_{plan, links, record_, patience},
      alarms_{plan, record_.info, actions},
      failures_{plan, links, record_, alarms_.book(), patience} {}

bool RunControl::start() {
    if (fleet_ != nullptr) {
        note_counts_of_hosts(of_this_run(monitor_.snapshots()));
    } else {
        note_run(workspace_, plan_, record_.info);
    }
    const auto faults = links_.ask_all("prepare", patience_, failures_.describe_run());
    if (!faults.empty()) {
        left_damage_ = true;
        fail(faults);
        return false;
    }
    is_prepared_ = true;
    const bool started =
        std::ranges::all_of(plan_.start_order, [this](const auto& group) { return start_group(group); });
    began_at_ = Clock::now();
    return started;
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
        while (monitor_.gauges()->phase(index) == Phase::starting && !links_.has_died(module.process) &&
               Clock::now() < deadline) {
            std::this_thread::sleep_for(std::chrono::microseconds{200});
        }
        const Phase phase = monitor_.gauges()->phase(index);
        if (phase == Phase::starting && !links_.has_died(module.process)) {
            faults.push_back(fmt::format("{}: did not start in {:.3g} s", module.spec.name, to_seconds(patience_)));
        }
        const bool is_down = phase == Phase::failed || links_.has_died(module.process);
        // One that has got going, and failed at once, is dealt with as at any other time.
        const bool has_run = phase == Phase::running || monitor_.gauges()->has_run(index);
        if (is_down && !has_run && module.on_failure == OnFailure::restart) {
            faults.push_back(fmt::format("{}: did not start, so there is no run to restart it in", module.spec.name));
        }
        const bool is_given_up = is_down && (module.on_failure == OnFailure::go_on || has_run);
        all_started = all_started && (phase == Phase::running || phase == Phase::finished || is_given_up);
    }
    if (!all_started) {
        fail(faults);
    }
    return all_started;
}

void RunControl::set_paused(bool paused) {
    const auto now = Clock::now();
    began_at_ += now - paused_at_.value_or(now);
    paused_at_ = paused ? std::optional{now} : std::nullopt;
    for (std::size_t process = 0; process < plan_.processes.size(); ++process) {
        if (is_restarting(process)) {
            links_.tell(process, paused ? "pause" : "resume");
        }
    }
}

void RunControl::request_stop(EndedBy by, const std::string& reason) {
    if (stage_ == Stage::running) {
        stage_ = Stage::draining;
        record_.ended_by = by;
        record_.ended_because = reason;
        watch_.forgive(Clock::now());
        links_.tell_all("stop");
    }
}

void RunControl::fail(const std::vector<std::string>& failures) {
    has_failed_ = true;
    record_.failures.insert(record_.failures.end(), failures.begin(), failures.end());
    if (!failures.empty()) {
        raise_failed_run(failures.front());
    }
    request_stop(EndedBy::failure, "of a failure");
}

void RunControl::raise_failed_run(const std::string& failure) {
    // Most begin with the name of the module at fault.
    const auto culprit = std::ranges::find_if(
        plan_.modules, [&](const PlannedModule& module) { return failure.starts_with(module.spec.name + ": "); });
    const bool is_named = culprit != plan_.modules.end();
    const std::string name = is_named ? culprit->spec.name : "run";
    alarms_.book().raise({name, alarm_name::failed_run}, failure.substr(is_named ? name.size() + 2 : 0));
}

Value RunControl::draw_up_report(const std::vector<ModuleSnapshot>& modules) {
    Value report = make_report(plan_, record_, modules, alarms_.book());
    // What only the final accounts show, such as counts that do not balance, ends a series of runs too.
    if (report.at("status").is("failed") && !std::exchange(has_failed_, true)) {
        raise_failed_run(report.at("problems").as_list().front().as_text());
        alarms_.announce(modules);
        report.set("alarms", write_alarms(plan_, modules, alarms_.book()));
    }
    return report;
}

std::vector<ModuleSnapshot> RunControl::of_this_run(std::vector<ModuleSnapshot> modules) const {
    for (std::size_t index = 0; !is_prepared_ && index < modules.size(); ++index) {
        modules[index] = snapshot_before_a_run(plan_.modules[index].spec, modules[index].phase);
    }
    return modules;
}

void RunControl::note_counts_of_hosts(const std::vector<ModuleSnapshot>& modules) {
    noted_at_ = Clock::now();
    record_.files = fleet_->files();
    record_.hosts = fleet_->describe_hosts();
    note_last_counts(workspace_, plan_, record_, modules);
}

std::vector<ModuleSnapshot> RunControl::look() {
    links_.listen();
    auto modules = of_this_run(monitor_.snapshots());
    const auto now = Clock::now();
    if (failures_.look(modules, {now, paused_at_.value_or(now) - began_at_, paused_at_.has_value(), stopping()})) {
        fail({});
    }
    failures_.correct(modules);
    sever_links(modules);
    return modules;
}

void RunControl::sever_links(const std::vector<ModuleSnapshot>& modules) {
    for (const auto& crossing : plan_.crossings) {
        const bool is_sending = is_unfinished(modules[crossing.sender]);
        const std::size_t end = is_sending ? crossing.sender : crossing.receiver;
        if (is_sending != is_unfinished(modules[crossing.receiver]) && severed_.insert(end).second) {
            const PlannedModule& module = plan_.modules[end];
            links_.tell(module.process, "sever", Value::object({{"module", module.spec.name}}));
        }
    }
}

void RunControl::judge_hosts(Clock::time_point now) {
    for (std::size_t host = 0; fleet_ != nullptr && host < plan_.hosts.size(); ++host) {
        const std::string absence = fleet_->absence_of(host);
        const AlarmBook::Key alarm{plan_.hosts[host].name, alarm_name::absent_host};
        alarms_.book().follow(alarm, !absence.empty(), {}, now, [&] { return std::string{absence}; });
        if (!absence.empty()) {
            alarms_.book().reword(alarm, absence);
        }
    }
}

void RunControl::judge_alarms(const std::vector<ModuleSnapshot>& modules, bool is_last) {
    if (const auto now = Clock::now(); is_last || now - judged_at_ >= time_between_judgements) {
        judged_at_ = now;
        judge_hosts(now);
        flow_.observe(modules, monitor_.links(modules), now);
        alarms_.judge({modules, flow_, now, !stopping() && !paused_at_, is_last});
    }
    alarms_.announce(modules);
}

void RunControl::describe(std::vector<ModuleSnapshot> modules, Value& status) const {
    modules = of_this_run(std::move(modules));
    failures_.correct(modules);
    const Value so_far = assess_run(plan_, record_, modules);
    const auto bottleneck = flow_.bottleneck();
    status.set("verdict", so_far.at("status"));
    status.set("problems", so_far.at("problems"));
    status.set("bottleneck", bottleneck ? plan_.modules[*bottleneck].spec.name : Value{});
    status.set("alarms", write_alarms(plan_, modules, alarms_.book()));
}

bool RunControl::supervise() {
    const auto modules = look();
    const bool is_over = steer(modules);
    judge_alarms(modules, false);
    if (fleet_ != nullptr && Clock::now() - noted_at_ >= time_between_notes) {
        note_counts_of_hosts(modules);
    }
    return is_over;
}

bool RunControl::steer(const std::vector<ModuleSnapshot>& modules) {
    const auto now = Clock::now();
    watch_.observe(modules, now);
    decide_whether_to_stop(modules);
    if (stage_ == Stage::aborting) {
        const bool unfinished = std::ranges::any_of(modules, is_unfinished);
        const bool overdue = now - aborted_at_ > abort_patience;
        left_damage_ = left_damage_ || (unfinished && overdue);
        return !unfinished || overdue;
    }
    if (stage_ == Stage::draining) {
        closing_.look(modules, now);
    }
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
        if (plan_.modules[index].spec.finite) {
            ++finite;
            ended += is_active(modules[index].phase) ? 0 : 1;
        }
    }
    if ((finite > 0 && ended == finite) || std::ranges::none_of(modules, is_unfinished)) {
        request_stop(EndedBy::sources, "its sources ended");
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

void RunControl::kill_stragglers(const std::vector<ModuleSnapshot>& modules) {
    std::set<std::size_t> stuck;
    for (std::size_t index = 0; index < modules.size(); ++index) {
        if (stage_ == Stage::aborting && is_unfinished(modules[index])) {
            stuck.insert(plan_.modules[index].process);
        }
    }
    for (const auto process : stuck) {
        if (links_.kill(process)) {
            record_.failures.push_back(fmt::format(R"(process "{}" (pid {}) was killed at the deadline)",
                                                   plan_.processes[process], links_.pid(process)));
        }
    }
}

void RunControl::abort() {
    stage_ = Stage::aborting;
    aborted_at_ = Clock::now();
    links_.tell_all("abort");
}

Value RunControl::conclude() {
    record_.stopped = std::chrono::system_clock::now();
    const auto modules = look();
    judge_alarms(modules, true);
    kill_stragglers(modules);
    if (fleet_ != nullptr) {
        fleet_->close_run(record_.failures);
        record_.files = fleet_->files();
        record_.hosts = fleet_->describe_hosts();
        if (has_failed_) {
            failures_.name_lost_hosts(fleet_->losses());
        }
    }
    Value report = draw_up_report(modules);
    try {
        if (const Value plots = monitor_.gauges()->plots(); is_prepared_ && !plots.as_object().empty()) {
            replace_file(record_.info.folder / "plots.json", plots.dump() + '\n');
        }
    } catch (const std::exception& error) {
        record_.failures.push_back(fmt::format("the plots are not on disk: {}", error.what()));
        report = draw_up_report(modules);
    }
    try {
        write_report(record_.info.folder / "report.json", report);
    } catch (const std::exception& error) {
        record_.failures.push_back(fmt::format("the report is not on disk: {}", error.what()));
        report = draw_up_report(modules);
    }
    forget_run(workspace_);
    return report;
}

}  // namespace daqling
