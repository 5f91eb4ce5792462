#pragma once

#include <algorithm>

#include "daqling_core/record/record.hpp"

namespace daqling {

/// Asks for the memory that a ring will use a little after this record. The processor does so only for long ones.
template <bool to_write>
void prefetch_ahead(const std::byte* record, std::size_t bytes) {
    constexpr std::size_t ahead = 2048;
    for (std::size_t at = 0; at < std::min<std::size_t>(bytes + sizeof(Header), 512); at += 64) {
        __builtin_prefetch(record + ahead + at, to_write ? 1 : 0);
    }
}

}  // namespace daqling
