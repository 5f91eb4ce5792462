#include "daqling_core/control/failure_watch.hpp"

#include <algorithm>
#include <ranges>

#include "daqling_core/node/module_host.hpp"

namespace daqling {
namespace {

/// A traceback is for the report and the log.
std::string first_line(const std::string& text) { return text.substr(0, text.find('\n')); }

/// A restart is futile if the process fails again within this time, without having moved a record.
constexpr Duration shortest_useful_life = std::chrono::seconds{1};
constexpr std::uint32_t most_futile_restarts = 5;
/// A node may take five seconds to leave.
constexpr Duration least_time_to_restart = std::chrono::seconds{10};

std::uint64_t records_moved(const std::vector<std::size_t>& some, std::span<const ModuleSnapshot> modules) {
    std::uint64_t records = 0;
    for (const auto index : some) {
        records += modules[index].count(modules[index].inputs.empty() ? "records_out" : "records_in");
    }
    return records;
}

}  // namespace

FailureWatch::FailureWatch(const Plan& plan, NodeLinks& links, RunRecord& record, AlarmBook& alarms, Duration patience)
    : plan_{plan},
      links_{links},
      record_{record},
      alarms_{alarms},
      patience_{std::max(patience, least_time_to_restart)},
      processes_(plan.processes.size()),
      notes_seen_(plan.modules.size()) {
    for (const auto& group : plan.start_order) {
        for (const auto module : group) {
            processes_[plan.modules[module].process].modules.push_back(module);
        }
    }
}

Value FailureWatch::describe_run() const {
    Value restartable = Value::list();
    for (const auto& module : plan_.modules) {
        if (module.on_failure == OnFailure::restart) {
            restartable.push(module.spec.name);
        }
    }
    const RunInfo& run = record_.info;
    return Value::object({{"run", run.number},
                          {"folder", run.folder.string()},
                          {"topology", run.topology},
                          {"restartable", std::move(restartable)}});
}

bool FailureWatch::look(std::span<const ModuleSnapshot> modules, const Moment& moment) {
    for (std::size_t index = 0; index < processes_.size(); ++index) {
        if (first_of(index).on_failure == OnFailure::restart) {
            watch_restartable(index, modules, moment);
        } else {
            watch_plain(index, modules);
        }
    }
    for (std::size_t index = 0; index < modules.size(); ++index) {
        const ModuleSnapshot& module = modules[index];
        const auto note = std::ranges::find(module.notes, Effect::failure, &ModuleSnapshot::Note::effect);
        if (note == module.notes.end()) {
            continue;
        }
        must_stop_ = must_stop_ || plan_.modules[index].on_failure != OnFailure::go_on;
        alarms_.raise({plan_.modules[index].spec.name, alarm_name::failed_module},
                      "has failed: " + first_line(note->text));
    }
    return must_stop_;
}

void FailureWatch::watch_plain(std::size_t index, std::span<const ModuleSnapshot> modules) {
    Process& process = processes_[index];
    const bool goes_on = first_of(index).on_failure == OnFailure::go_on;
    const auto has_thrown = [&](std::size_t module) { return modules[module].phase == Phase::failed; };
    must_stop_ = must_stop_ || (!goes_on && std::ranges::any_of(process.modules, has_thrown));
    if (process.stage == Stage::lost || !links_.has_died(index)) {
        return;
    }
    raise_for_death(index, goes_on ? "the run goes on without it" : "the run stops");
    if (goes_on) {
        process.stage = Stage::lost;
        record_.borne_deaths.emplace(index, death_of(index));
    } else {
        give_up(index, death_of(index));
    }
}

void FailureWatch::watch_restartable(std::size_t index, std::span<const ModuleSnapshot> modules, const Moment& moment) {
    Process& process = processes_[index];
    if (process.stage == Stage::joining) {
        const std::uint32_t number = record_.restarts[index].count;
        const auto has_joined = [&](std::size_t module) {
            return modules[module].restarts == number && modules[module].phase != Phase::starting;
        };
        record_.restarts[index].is_interrupted = moment.is_stopping;
        if (links_.has_died(index)) {
            take_down(index, modules, moment);
        } else if (std::ranges::all_of(process.awaited, has_joined)) {
            process.stage = Stage::up;
            process.since = moment.now;
        }
    }
    if (process.stage == Stage::up) {
        const auto has_thrown = [&](std::size_t module) { return modules[module].phase == Phase::failed; };
        if (links_.has_died(index) || std::ranges::any_of(process.modules, has_thrown)) {
            take_down(index, modules, moment);
        } else if (!process.cause.empty()) {
            clear_alarms(index);
        }
    }
    if (process.stage == Stage::down && moment.is_stopping) {
        process.stage = Stage::lost;
        record_.borne_deaths.emplace(index, process.cause);
    } else if (process.stage == Stage::down && links_.has_successor(index)) {
        rejoin(index, modules, moment);
    } else if (is_restarting(index) && !links_.loss_of_host(index).empty()) {
        give_up(index, death_of(index));
    } else if (is_restarting(index) && moment.now - process.since > patience_) {
        stop_restarting(index, fmt::format(R"(process "{}" was not back after {:.3g} s. Before that: {})",
                                           plan_.processes[index], to_seconds(patience_), process.cause));
    }
}

void FailureWatch::take_down(std::size_t index, std::span<const ModuleSnapshot> modules, const Moment& moment) {
    Process& process = processes_[index];
    const std::string& name = plan_.processes[index];
    const std::uint32_t restarts = record_.restarts[index].count;
    const bool is_futile = restarts > 0 && (process.stage == Stage::joining ||
                                            (moment.now - process.since < shortest_useful_life &&
                                             records_moved(process.modules, modules) == process.records_at_restart));
    process.futile_restarts = is_futile ? process.futile_restarts + 1 : 0;
    const bool is_too_often = restarts >= first_of(index).max_restarts;
    const bool is_hopeless = is_too_often || process.futile_restarts >= most_futile_restarts;
    const char* outcome = is_hopeless || moment.is_stopping || !links_.loss_of_host(index).empty()
                              ? "it is not restarted"
                              : "it is restarted";

    process.cause.clear();
    for (const auto module : process.modules) {
        if (const std::string complaint = take_complaint(module, modules[module]); !complaint.empty()) {
            const std::string& thrower = plan_.modules[module].spec.name;
            process.cause = fmt::format("{} failed: {}", thrower, complaint);
            alarms_.raise({thrower, alarm_name::failed_module}, "has failed: " + first_line(complaint));
        }
    }
    if (process.cause.empty()) {
        const std::string refusal = process.stage == Stage::joining ? links_.last_refusal(index) : "";
        process.cause = refusal.empty() ? death_of(index) : refusal;
        raise_for_death(index, outcome);
    }
    process.stage = Stage::down;
    process.since = moment.now;
    if (is_hopeless && !moment.is_stopping) {
        stop_restarting(
            index, is_too_often
                       ? fmt::format(R"(process "{}" failed again after its "max_restarts" of {}: {})", name, restarts,
                                     process.cause)
                       : fmt::format(R"(process "{}" failed {} times in a row as soon as it was restarted: {})", name,
                                     most_futile_restarts, process.cause));
    } else if (!moment.is_stopping && !links_.has_died(index)) {
        links_.tell(index, "leave");
    }
}

void FailureWatch::rejoin(std::size_t index, std::span<const ModuleSnapshot> modules, const Moment& moment) {
    Process& process = processes_[index];
    Value specs = Value::list();
    Value names = Value::list();
    process.awaited.clear();
    for (const auto module : process.modules) {
        specs.push(plan_.modules[module].spec.write());
        if (modules[module].phase != Phase::finished) {
            names.push(plan_.modules[module].spec.name);
            process.awaited.push_back(module);
        }
    }
    auto& restarts = record_.restarts[index];
    restarts.last_cause = process.cause;
    links_.adopt_successor(index);
    links_.tell(index, "rejoin",
                Value::object({{"modules", std::move(specs)},
                               {"run", describe_run()},
                               {"start", std::move(names)},
                               {"restarts", ++restarts.count},
                               {"elapsed", to_seconds(moment.elapsed)},
                               {"paused", moment.is_paused}}));
    process.stage = Stage::joining;
    process.since = moment.now;
    process.records_at_restart = records_moved(process.modules, modules);
}

void FailureWatch::name_lost_hosts(const std::vector<std::string>& losses) {
    for (const auto& loss : losses) {
        if (std::ranges::count(record_.borne_deaths | std::views::values, loss) == 0) {
            note_failure(loss);
        }
    }
}

void FailureWatch::note_failure(const std::string& failure) {
    if (std::ranges::count(record_.failures, failure) == 0) {
        record_.failures.push_back(failure);
    }
}

void FailureWatch::give_up(std::size_t index, const std::string& failure) {
    processes_[index].stage = Stage::lost;
    note_failure(failure);
    must_stop_ = true;
}

void FailureWatch::stop_restarting(std::size_t index, const std::string& failure) {
    give_up(index, failure);
    alarms_.raise({first_of(index).spec.name, alarm_name::failed_run}, failure);
}

void FailureWatch::raise_for_death(std::size_t index, std::string_view outcome) {
    const AlarmBook::Key alarm{first_of(index).spec.name, alarm_name::dead_process};
    const std::string text = fmt::format("{}, and {}", death_of(index), outcome);
    alarms_.raise(alarm, text);
    alarms_.reword(alarm, text);  // A successor may die before its predecessor's alarm has cleared.
}

void FailureWatch::clear_alarms(std::size_t index) {
    processes_[index].cause.clear();
    alarms_.clear({first_of(index).spec.name, alarm_name::dead_process});
    for (const auto module : processes_[index].modules) {
        alarms_.clear({plan_.modules[module].spec.name, alarm_name::failed_module});
    }
}

std::string FailureWatch::take_complaint(std::size_t module, const ModuleSnapshot& snapshot) {
    std::string complaint;
    for (auto& seen = notes_seen_[module]; seen < snapshot.notes.size(); ++seen) {
        if (const std::string& text = snapshot.notes[seen].text; text.starts_with(note_of_a_failed_life)) {
            complaint = text.substr(note_of_a_failed_life.size());
        }
    }
    return complaint;
}

void FailureWatch::correct(std::span<ModuleSnapshot> modules) const {
    for (std::size_t index = 0; index < modules.size(); ++index) {
        const std::size_t process = plan_.modules[index].process;
        ModuleSnapshot& module = modules[index];
        if (processes_[process].stage == Stage::lost && (links_.has_died(process) || module.phase == Phase::starting)) {
            module.phase = Phase::failed;
        } else if (is_restarting(process) && module.phase != Phase::finished) {
            module.phase = Phase::starting;
            module.activity = Activity::working;
        }
    }
}

bool FailureWatch::is_restarting(std::size_t process) const {
    return processes_[process].stage == Stage::down || processes_[process].stage == Stage::joining;
}

bool FailureWatch::is_restarting_any() const {
    return std::ranges::any_of(
        processes_, [](const Process& each) { return each.stage != Stage::up && each.stage != Stage::lost; });
}

bool FailureWatch::has_lost_any() const {
    return std::ranges::any_of(processes_, [](const Process& each) { return each.stage != Stage::up; });
}

std::string FailureWatch::death_of(std::size_t index) const {
    if (std::string loss = links_.loss_of_host(index); !loss.empty()) {
        return loss;
    }
    const std::string where =
        plan_.hosts.empty() ? "" : fmt::format(R"( on host "{}")", plan_.hosts[first_of(index).host].name);
    return fmt::format(R"(process "{}" (pid {}){} died)", plan_.processes[index], links_.pid(index), where);
}

const PlannedModule& FailureWatch::first_of(std::size_t index) const {
    return plan_.modules[std::ranges::min(processes_[index].modules)];
}

}  // namespace daqling
