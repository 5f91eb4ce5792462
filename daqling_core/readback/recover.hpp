#pragma once

#include <filesystem>
#include <string>
#include <tuple>
#include <vector>

namespace daqling {

/// A file, the new file for what is sound of it, and the description to give that.
using PartCopy = std::tuple<std::filesystem::path, std::filesystem::path, std::string>;

/// Copies consecutive parts of a recorder. Where something is lost, the streams say so as `StreamMender` does.
void recover_files(const std::vector<PartCopy>& parts);

}  // namespace daqling
