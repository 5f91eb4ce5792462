#pragma once

// The counters of a run outlive its controller. With a note of what they mean, somebody else can write its report.

#include <filesystem>

#include "daqling_core/topology/plan.hpp"

namespace daqling {

/// Leaves in the workspace what `report_abandoned_run` needs. The report of one `host` among several is
/// `report.HOST.json`, and covers only its own modules.
void note_run(const std::filesystem::path& workspace, const Plan& plan, const RunInfo& run,
              const std::string& host = {});
/// For a run that its controller has ended.
void forget_run(const std::filesystem::path& workspace);

/// For the workspace of a dead controller, once its nodes are gone: writes the report of a run that was going, as
/// failed. Does nothing if there was none.
void report_abandoned_run(const std::filesystem::path& workspace);

}  // namespace daqling
