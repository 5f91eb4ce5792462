#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>

#include "daqling_core/platform/clock.hpp"

namespace daqling {

/// How long the room on the disks will last, at the pace of the last ten seconds.
class FillForecast {
public:
    /// It stands for "longer than that", and for a disk that does not fill.
    static constexpr std::uint64_t most_seconds = 10'000'000;

    /// Others may fill the same disk or clear it, so the pace is the greater of what was written and what was used up.
    std::uint64_t seconds_left(Clock::time_point now, std::uint64_t room, std::uint64_t written) {
        if (samples_.empty() || now - samples_.back().time >= std::chrono::seconds{1}) {
            samples_.push_back({now, room, written});
        }
        if (samples_.size() > 11) {
            samples_.pop_front();
        }
        const Sample& then = samples_.front();
        const std::uint64_t used = std::max(written - then.written, then.room - std::min(room, then.room));
        if (room == 0 || used == 0) {
            return room == 0 ? 0 : most_seconds;
        }
        const double seconds = to_seconds(now - then.time) * static_cast<double>(room) / static_cast<double>(used);
        return static_cast<std::uint64_t>(std::min<double>(seconds, most_seconds));
    }

private:
    struct Sample {
        Clock::time_point time;
        std::uint64_t room;
        std::uint64_t written;
    };

    std::deque<Sample> samples_;
};

}  // namespace daqling
