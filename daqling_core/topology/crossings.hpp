#pragma once

#include <map>
#include <string>

#include "daqling_core/topology/plan.hpp"

namespace daqling {

struct RingSize {
    std::uint64_t bytes = 0;
    std::string advice;  ///< What the user can do to make it smaller. May be empty.
};

/// What a module's readers on a host need, by the indices of the module and the host.
using FarRings = std::map<std::pair<std::size_t, std::size_t>, RingSize>;

/// Gives the plan its hosts, and a link wherever a module has readers on another host: a sender that reads its ring,
/// and a receiver with a ring that those readers use instead. Each host's link ends share a process.
/// The modules' `host` is an index into `hosts` before, and into the plan's afterwards.
void spread_over_hosts(Plan& plan, const Hosts& hosts, const FarRings& rings);

}  // namespace daqling
