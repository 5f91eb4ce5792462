#pragma once

#include <algorithm>

#include "modules/packet_path/frames.hpp"

namespace daqling {

/// What a frame takes on a cable: with its padding, checksum, preamble and the gap behind it.
constexpr std::size_t wire_bytes(std::size_t frame_bytes) { return std::max(frame_bytes, shortest_frame) + 24; }

/// A token bucket: in any span of time it allows the rate's bytes, a burst, and one frame. The rate may be infinite.
class RateLimit {
public:
    RateLimit(double bytes_per_second, std::uint64_t burst_bytes)
        : nanoseconds_per_byte_{1e9 / bytes_per_second},
          burst_{from_seconds(static_cast<double>(burst_bytes) / bytes_per_second)} {}

    [[nodiscard]] bool allows(Clock::time_point now) const { return paid_until_ <= now; }

    void spend(std::size_t bytes, Clock::time_point now) {
        // At 100 Gb/s, rounding each frame to nanoseconds would be off by a percent.
        const double cost = static_cast<double>(bytes) * nanoseconds_per_byte_ + remainder_;
        const Duration whole{static_cast<Duration::rep>(cost)};
        remainder_ = cost - static_cast<double>(whole.count());
        paid_until_ = std::max(paid_until_, now - burst_) + whole;
    }

    /// When to look again: late enough for several frames, and early enough that a late sleeper wastes nothing.
    [[nodiscard]] Clock::time_point next_look() const {
        return paid_until_ + std::min<Duration>(burst_ / 8, std::chrono::milliseconds{1});
    }

private:
    double nanoseconds_per_byte_;
    Duration burst_;
    Clock::time_point paid_until_ = Clock::time_point::min();
    double remainder_ = 0;
};

}  // namespace daqling
