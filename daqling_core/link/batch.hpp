#pragma once

// What a link between hosts puts into its parcels: whole records, as they lie in a ring.

#include <cstdint>
#include <span>

#include "daqling_core/record/record.hpp"

namespace daqling {

enum class BatchTag : std::uint8_t {
    records,
    piece,       ///< Of a record that is larger than a batch. Its last piece is `records`.
    end,         ///< Of the run.
    broken_off,  ///< The producer has died.
};

/// A bit of a sender's note, whose others are those of `Ring::Delay`: it has more than it could send.
inline constexpr int note_of_backlog = 1 << 8;

/// Throws `Error` unless `bytes` are whole records of known kinds, each of which fits a ring of `ring_bytes`.
void check_batch(std::span<const std::byte> bytes, std::uint64_t ring_bytes);

/// Of the record at the start of `bytes`, which need not be aligned.
inline Header header_at(std::span<const std::byte> bytes) {
    Header header;
    std::memcpy(&header, bytes.data(), sizeof header);
    return header;
}

}  // namespace daqling
