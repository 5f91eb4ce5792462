#pragma once

#include <filesystem>
#include <string>

#include "daqling_core/config/diagnostics.hpp"
#include "daqling_core/config/value.hpp"

namespace daqling {

/// Reads a JSON file that a user wrote, and replaces each `{"$ref": "file#/pointer"}` by what it names. Keys beside
/// the `$ref` override those that it brings. A fault that leaves nothing to go on with is thrown as `Invalid`.
Value load_document(const std::filesystem::path& path, Diagnostics& diagnostics);

/// The same for text that is in no file.
Value parse_document(std::string text, const Origin& origin, Diagnostics& diagnostics);

}  // namespace daqling
