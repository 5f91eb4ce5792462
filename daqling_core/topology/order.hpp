#pragma once

#include <vector>

#include "daqling_core/topology/topology.hpp"

namespace daqling {

/// The modules' indices, producers before their consumers. A cycle is noted, and what depends on it is left out.
std::vector<std::size_t> flow_order(const Topology& topology, Diagnostics& diagnostics);

/// The modules' indices in groups that start together: consumers before their producers, and `live` readers before
/// other sources, unless `depends_on` says otherwise. A cycle in `depends_on` is noted.
std::vector<std::vector<std::size_t>> start_order(const Topology& topology, const std::vector<bool>& live,
                                                  Diagnostics& diagnostics);

}  // namespace daqling
