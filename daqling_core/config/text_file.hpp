#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace daqling {

inline constexpr std::uint64_t max_text_file_bytes = 32U << 20U;

/// A text file as UTF-8 with LF line ends, however it was saved: UTF-8 or UTF-16 with or without a byte order mark,
/// or Windows-1252; with LF, CRLF or CR. A pipe is read too.
std::string read_text_file(const std::filesystem::path& path);

}  // namespace daqling
