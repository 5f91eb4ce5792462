#pragma once

#include <algorithm>
#include <mutex>

#include "daqling_core/platform/clock.hpp"

namespace daqling {

/// Holds any number of threads to a rate of bytes together.
class Throttle {
public:
    /// What may go at once after a quiet. It makes up for a late wake-up.
    static constexpr Duration burst = std::chrono::milliseconds{10};

    explicit Throttle(double bytes_per_second) : bytes_per_second_{bytes_per_second} {}

    /// Books the next free turn for `bytes`, and returns when it begins.
    Clock::time_point book(std::size_t bytes, Clock::time_point now) {
        const std::scoped_lock lock{mutex_};
        const auto turn = std::max(free_at_, now - burst);
        free_at_ = turn + from_seconds(static_cast<double>(bytes) / bytes_per_second_);
        return turn;
    }

private:
    double bytes_per_second_;
    std::mutex mutex_;
    Clock::time_point free_at_;
};

}  // namespace daqling
