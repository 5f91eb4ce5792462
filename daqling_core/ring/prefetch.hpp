#pragma once

#include <algorithm>

#include "daqling_core/record/record.hpp"

namespace daqling {

/// Asks for the cache line at any address. In assembly, because GCC drops a function that has only its built-in
/// prefetches, and for any x86-64 makes one for writing into one for reading, which leaves the line shared.
template <bool to_write>
void prefetch_line(const void* address) {
    if constexpr (to_write) {  // NOLINT(bugprone-branch-clone): it does not read assembly.
        asm volatile("prefetchw (%0)" : : "r"(address));
    } else {
        asm volatile("prefetcht0 (%0)" : : "r"(address));
    }
}

/// Asks for the memory that a ring will use a little after this record. The processor does so only for long ones.
template <bool to_write>
void prefetch_ahead(const std::byte* record, std::size_t bytes) {
    constexpr std::size_t ahead = 2048;
    for (std::size_t at = 0; at < std::min<std::size_t>(bytes + sizeof(Header), 512); at += 64) {
        prefetch_line<to_write>(record + ahead + at);
    }
}

}  // namespace daqling
