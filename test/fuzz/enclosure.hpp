#pragma once

// What keeps an input from reaching the machine.

#include <filesystem>
#include <string_view>

#include "daqling_core/platform/file.hpp"

namespace daqling::fuzz {

/// The exit status of a program that may not have a network of its own.
inline constexpr int no_enclosure = 75;

/// Moves the program into a network of its own, limits the size of its files, and makes its scratch folder. The program
/// must have one thread.
void enclose();

/// Below `TMPDIR`, and removed at the exit. It is the current folder while a target runs.
const std::filesystem::path& scratch();

/// Writes a file in the scratch folder, and returns its path.
std::filesystem::path put(const std::filesystem::path& name, std::string_view content);

/// A folder in the scratch folder, with nothing in it.
std::filesystem::path emptied(const std::filesystem::path& name);

}  // namespace daqling::fuzz
