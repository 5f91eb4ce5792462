#pragma once

#include <cstdint>
#include <limits>
#include <optional>

#include "daqling_core/record/record.hpp"

namespace daqling {

enum class HitFilter : std::uint8_t { none, running_sum, abs_running_sum };

/// A hit that reaches this many samples is cut short.
inline constexpr std::uint16_t longest_hit = 4096;
/// A pedestal starts at the median of this many samples.
inline constexpr std::size_t samples_for_median = 64;

/// Those parameters of the algorithm in tpg's README that all channels have in common.
struct HitSettings {
    HitFilter filter = HitFilter::none;
    std::optional<std::int16_t> pedestal_start;  ///< Without it, the median.
    std::int16_t accumulator_limit = 10;
    /// Pedestals stand still in the packets that begin this long after a source's first.
    Ticks freeze_after = end_of_time;
};

struct ChannelSettings {
    /// A threshold that nothing can be above.
    static constexpr std::int16_t masked = std::numeric_limits<std::int16_t>::max();

    std::uint32_t number = 0;  ///< What its hits call it.
    std::int16_t threshold = 30;
    std::int16_t memory = 8;
    std::int16_t scale = 5;
};

}  // namespace daqling
