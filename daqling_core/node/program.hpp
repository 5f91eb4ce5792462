#pragma once

#include <string>
#include <vector>

#include "daqling_core/module/registry.hpp"

namespace daqling {

/// All that a node's process does, signal handlers included, from its command line to its exit status.
int run_node_program(std::vector<std::string> arguments, Registry registry);

}  // namespace daqling
