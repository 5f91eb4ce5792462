#pragma once

#include <filesystem>
#include <string>

#include "daqling_core/module/description.hpp"

namespace daqling {

/// Loads the type `name` from a shared library, which then stays loaded.
ModuleType load_plugin(const std::filesystem::path& file, const std::string& name);

}  // namespace daqling
