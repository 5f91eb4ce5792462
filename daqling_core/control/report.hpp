#pragma once

#include <chrono>
#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "daqling_core/control/alarm_book.hpp"
#include "daqling_core/module/status.hpp"
#include "daqling_core/topology/plan.hpp"

namespace daqling {

/// What told a run to end.
enum class EndedBy : std::uint8_t { request, limit, sources, failure };

/// What the controller knows of a run, beyond the modules' own counts.
struct RunRecord {
    RunInfo info;
    std::chrono::system_clock::time_point started;
    std::chrono::system_clock::time_point stopped;
    EndedBy ended_by = EndedBy::request;
    std::string ended_because;
    std::vector<std::string> failures;
    /// The modules that still had something to send when the network readers were closed.
    std::set<std::size_t> late_senders;
    /// By process: the deaths that did not stop the run.
    std::map<std::size_t, std::string> borne_deaths;

    struct Restarts {
        std::uint32_t count = 0;
        std::string last_cause;
        bool is_interrupted = false;  ///< The run was told to stop during the last.
    };
    std::map<std::size_t, Restarts> restarts;  ///< By process.

    /// What the agents of several hosts have told of the run: the report's "hosts" and "files". Else null.
    Value hosts;
    Value files;
};

/// Such as "2026-01-05T10:00:00Z".
std::string iso_time(std::chrono::system_clock::time_point time);

/// Of a module that has counted nothing yet.
ModuleSnapshot snapshot_before_a_run(const ModuleSpec& spec, Phase phase);

/// Whether a module has failed, or says that the run has.
bool has_failed(const ModuleSnapshot& module);

/// A module's counters as the report and the status show them.
Value write_counters(const ModuleSnapshot& module);

Value write_sources(const ModuleSnapshot& module);

/// The data records that the sender of a link between hosts has not taken, or found nobody to want.
std::uint64_t left_behind_by(const ModuleSnapshot& sender);

/// The links between hosts, as the report and the status show them.
Value write_crossings(const Plan& plan, std::span<const ModuleSnapshot> modules);

/// Draws up a run's accounts. `modules` go with those of the plan.
Value make_report(const Plan& plan, const RunRecord& run, std::span<const ModuleSnapshot> modules,
                  const AlarmBook& book = {});

std::vector<Alarm> alarms_of_modules(const Plan& plan, std::span<const ModuleSnapshot> modules);
/// Those of the run so far, cleared or not: the modules' own, and then the controller's.
Value write_alarms(const Plan& plan, std::span<const ModuleSnapshot> modules, const AlarmBook& book);

/// The `status` and the `problems` of a run that goes on, whose links cannot balance yet.
Value assess_run(const Plan& plan, const RunRecord& run, std::span<const ModuleSnapshot> modules);

}  // namespace daqling
