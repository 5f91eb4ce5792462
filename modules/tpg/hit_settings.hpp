#pragma once

#include <cstdint>
#include <optional>

namespace daqling {

enum class HitFilter : std::uint8_t { none, running_sum, abs_running_sum };

/// A hit that reaches this many samples is cut short.
inline constexpr std::uint16_t longest_hit = 4096;

/// The parameters of the algorithm that README.md defines.
struct HitSettings {
    std::int16_t threshold = 30;
    HitFilter filter = HitFilter::none;
    std::optional<std::int16_t> pedestal_start;  ///< Without it, the median of a channel's first frame.
    std::int16_t accumulator_limit = 10;
    std::int16_t memory = 8;
    std::int16_t scale = 5;
};

}  // namespace daqling
