#pragma once

// The counters of a run outlive its controller. With a note of what they mean, somebody else can write its report.

#include <filesystem>

#include "daqling_core/control/report.hpp"
#include "daqling_core/node/workspace.hpp"

namespace daqling {

/// Leaves in the workspace what `report_abandoned_run` needs. The report of one `host` among several is
/// `report.HOST.json`, and covers only its own modules.
void note_run(const std::filesystem::path& workspace, const Plan& plan, const RunInfo& run,
              const std::string& host = {});
/// The same for the controller of several hosts. Its workspace has no counters, so it notes what they have last told.
void note_last_counts(const std::filesystem::path& workspace, const Plan& plan, RunRecord run,
                      std::span<const ModuleSnapshot> modules);
/// For a run that its controller has ended.
void forget_run(const std::filesystem::path& workspace);

/// For the workspace of a dead controller, once its nodes are gone: writes the report of a run that was going, as
/// failed. Does nothing if there was none.
void report_abandoned_run(const std::filesystem::path& workspace);

/// `Workspace::remove_if_dead`, which first reports its run.
void clear_up_workspace(const std::filesystem::path& workspace);
/// `Workspace::create`, which first reports the runs of systems that died with nobody left to do that.
Workspace create_workspace(const std::filesystem::path& parent);

}  // namespace daqling
