#pragma once

#include <cstdint>

namespace daqling::histogram {

/// The place of a count in the table: (channel * classes + class) * bins + bin.
using Cell = std::uint32_t;

inline constexpr std::uint64_t max_cells = 0xFFFF'FFFF;

/// It is stored in run files as it is laid out here.
struct TableShape {
    std::uint32_t channels = 1;
    std::uint32_t classes = 1;
    std::uint32_t bins = 1;

    [[nodiscard]] constexpr std::uint64_t cells() const { return std::uint64_t{channels} * classes * bins; }
};

}  // namespace daqling::histogram
