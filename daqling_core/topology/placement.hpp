#pragma once

#include <filesystem>

#include "daqling_core/platform/machine.hpp"
#include "daqling_core/topology/plan.hpp"

namespace daqling {

/// Gives cores to the modules with `"cpus": "auto"`, and each module the NUMA node for its memory. What it cannot do
/// well is a remark in the plan, never an error. docs/tuning.md has the rules.
void place_modules(Plan& plan, const Machine& machine, const std::filesystem::path& sysfs);

/// The same for this host, whose cores it examines only if a module has `cpus`.
void place_modules(Plan& plan);

}  // namespace daqling
