#pragma once

#include <string>

#include "daqling_core/config/diagnostics.hpp"
#include "daqling_core/module/registry.hpp"

namespace daqling {

/// Applies `MODULE.SETTING=VALUE` to a topology's document. SETTING may also be a module's key, such as `enabled`.
/// VALUE is JSON where it parses as that, else text. A path in it starts at the current folder.
void apply_override(Value& document, const std::string& assignment, const Registry& registry, Diagnostics& diagnostics);

}  // namespace daqling
