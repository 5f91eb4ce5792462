#pragma once

// A host knows only its own part of a plan.

#include <vector>

#include "daqling_core/topology/plan.hpp"

namespace daqling {

/// A host's modules and processes, as indices into those of the whole plan, in the plan's order.
struct HostShare {
    std::vector<std::size_t> modules;
    std::vector<std::size_t> processes;
};

/// One for each of the plan's hosts.
std::vector<HostShare> shares_of_hosts(const Plan& plan);
HostShare whole_share(const Plan& plan);

/// The share as a plan of its own, in which link ends are sources and sinks. It has no topology and no start order.
Value write_host_plan(const Plan& plan, const HostShare& share);
Plan read_host_plan(const Value& value);

/// Where `place_modules` has put the modules of a host's plan.
Value write_placement(const Plan& host_plan);
/// Enters that in the whole plan.
void adopt_placement(const Value& placement, const HostShare& share, Plan& plan);

}  // namespace daqling
