#pragma once

#include <memory>

#include "daqling_core/module/fragment_source.hpp"
#include "daqling_core/module/hatch.hpp"
#include "daqling_core/module/registry.hpp"

namespace daqling {

/// Adds the types `inlet` and `outlet`. Without `hatches` a topology that has them can be checked, but not configured.
void add_hatch_modules(Registry& registry, const std::shared_ptr<Hatches>& hatches);

/// How a fragment's stamp passes an inlet's hatch.
Header header_for_inlet(SourceId source, const Stamp& stamp);

}  // namespace daqling
