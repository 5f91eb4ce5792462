#pragma once

#include "daqling_core/topology/topology.hpp"

namespace daqling {

/// Checks the modules that are to run in line, and puts each into its source's process.
void join_in_line(std::vector<ModuleEntry>& modules, Diagnostics& diagnostics);

}  // namespace daqling
