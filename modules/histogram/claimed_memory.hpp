#pragma once

#include <string_view>

#include "daqling_core/platform/memory.hpp"

namespace daqling::histogram {

/// Zeroed memory in huge pages. If this host or container has not that much to spare, it throws an error that
/// begins with `purpose`.
///
/// The memory is made resident from its start, but for three seconds at most, so that a slow virtual machine does not
/// miss the deadline of a command. The rest comes when it is used.
Mapping claim_memory(std::uint64_t bytes, std::string_view purpose);

}  // namespace daqling::histogram
