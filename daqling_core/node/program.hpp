#pragma once

#include <string>
#include <vector>

#include "daqling_core/topology/plan.hpp"

namespace daqling {

/// All that a node's process does, signal handlers included, from its command line to its exit status.
int run_node_program(std::vector<std::string> arguments, Registry registry);

/// The command line of one of the plan's processes on this host, whose controller or agent is at `endpoint`.
std::vector<std::string> node_command(const Plan& plan, std::size_t process, const std::filesystem::path& workspace,
                                      const std::string& endpoint);

}  // namespace daqling
