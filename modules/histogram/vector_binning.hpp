#pragma once

#include <cstddef>
#include <span>

#include "modules/histogram/table_shape.hpp"

namespace daqling::histogram {

/// The most entries that are binned at once. There must be that many, and room for that many cells to spare.
inline constexpr std::size_t widest_vector = 16;

/// A layout in terms of 32-bit arithmetic.
struct VectorBinning {
    /// A field, as some bits of the four bytes at `offset`.
    struct Word {
        std::uint32_t offset = 0;
        std::uint32_t shift = 0;
        std::uint32_t mask = 0;
    };

    TableShape shape;
    std::uint32_t entry_size = 4;
    bool big_endian = false;
    Word channel;
    Word category;
    Word value;
    // bin = (value - low) * factor >> shift, where value - low <= span.
    std::uint32_t low = 0;
    std::uint32_t span = 0;
    std::uint32_t factor = 1;
    std::uint32_t shift = 0;
};

/// As `Binner::find_cells`. `first_channel` must be in the table.
std::size_t find_cells_by_vector(const VectorBinning& binning, std::span<const std::byte> entries,
                                 std::uint32_t first_channel, Cell* cells);

}  // namespace daqling::histogram
