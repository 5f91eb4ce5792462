#pragma once

#include <filesystem>
#include <string_view>

namespace daqling {

std::string_view version();

/// The folder above the one that holds this library. Programs, plug-ins and packet formats are found from there,
/// so an installation can be moved.
std::filesystem::path installation_prefix();

}  // namespace daqling
