#pragma once

#include <chrono>

namespace daqling {

/// Wall time, for pacing and deadlines. Decisions about data follow data time, in ticks, instead.
using Clock = std::chrono::steady_clock;
using Duration = std::chrono::nanoseconds;

constexpr double to_seconds(Duration duration) { return std::chrono::duration<double>{duration}.count(); }

constexpr Duration from_seconds(double seconds) {
    return std::chrono::round<Duration>(std::chrono::duration<double>{seconds});
}

}  // namespace daqling
