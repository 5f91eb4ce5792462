#pragma once

#include <cstddef>
#include <span>

#include "modules/histogram/table_shape.hpp"

namespace daqling::histogram {

inline constexpr std::uint32_t cells_in_piece = 1U << 16U;

/// The start of a `Kind::histogram` record, which holds a stretch of a table. docs/run-files.md describes it.
struct PieceHeader {
    static constexpr std::uint8_t final_flag = 1;

    TableShape shape;
    std::uint32_t snapshot = 0;
    std::uint64_t nanoseconds = 0;  ///< From the start of the run to that of the snapshot, without pauses.
    std::uint64_t first_cell = 0;
    std::uint32_t cells = 0;
    std::uint32_t stored = 0;  ///< How many counts follow. If fewer than `cells`, their 16-bit places follow them.
    std::uint16_t replica = 0;
    std::uint16_t replicas = 1;
    std::uint8_t count_bytes = 1;
    std::uint8_t flags = 0;
    std::uint16_t reserved = 0;
};
static_assert(sizeof(PieceHeader) == 48);

constexpr std::uint32_t largest_piece(std::uint32_t cells) { return sizeof(PieceHeader) + 4 * cells; }

/// Writes `header`, completed, and `counts` in their shortest form, and returns the bytes that it took. No counts
/// stand for all zeros. `payload` must be aligned, with room for the largest piece of that many cells.
std::size_t write_piece(PieceHeader header, std::span<const std::uint32_t> counts, std::span<std::byte> payload);

}  // namespace daqling::histogram
