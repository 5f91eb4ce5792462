#pragma once

#include <filesystem>
#include <string>

namespace daqling {

/// Writes all that is sound of the file `from` into the new file `to`, under this description. Where something is
/// lost, the streams say so as `StreamMender` does.
void recover_file(const std::filesystem::path& from, const std::filesystem::path& to, const std::string& description);

}  // namespace daqling
