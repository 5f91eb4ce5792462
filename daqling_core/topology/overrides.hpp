#pragma once

#include <string>

#include "daqling_core/config/diagnostics.hpp"
#include "daqling_core/module/registry.hpp"

namespace daqling {

/// Applies `MODULE.SETTING=VALUE` to a topology's document. SETTING may also be a module's key, such as `enabled`.
/// VALUE is JSON where it parses as that, else text. A path in it starts at `folder`.
void apply_override(Value& document, const std::string& assignment, const std::filesystem::path& folder,
                    const Registry& registry, Diagnostics& diagnostics);

/// The arguments of a command, from words of the form `KEY=VALUE`. Values are read as those of an override.
/// Throws `ConfigError`.
Value read_assignments(const std::vector<std::string>& words, const Command& command,
                       const std::filesystem::path& folder);

}  // namespace daqling
