#pragma once

#include "daqling_core/topology/budget.hpp"
#include "daqling_core/topology/topology.hpp"

namespace daqling {

/// The topology with an entry for each replica, side by side. Whoever named a module names all its replicas.
/// Throws `ConfigError` if that makes too many modules or links.
Topology spell_out_replicas(const Topology& topology, Budget& budget, Diagnostics& diagnostics);

}  // namespace daqling
