#pragma once

#include <queue>
#include <vector>

#include "daqling_core/record/payloads.hpp"

namespace daqling {

/// Tells a source that falls silent from a pause of all sources, given the gaps that lie ahead in a file.
class SilenceWatch {
public:
    struct Gap {
        Window time;
        std::size_t source = 0;

        bool operator>(const Gap& other) const {
            return std::pair{time.begin, source} > std::pair{other.time.begin, other.source};
        }
    };

    explicit SilenceWatch(Ticks max_lag) : max_lag_{max_lag} {}

    /// Notes that a source has no packet for some time.
    void expect(const Gap& gap) {
        if (saturating_subtract(gap.time.end, gap.time.begin) > max_lag_) {
            gaps_.push(gap);
        }
    }

    /// For each packet, before it is written: calls `declare` with the gap of each source that it leaves behind.
    template <typename Declare>
    void observe(Ticks time, Declare declare) {
        for (; !gaps_.empty() && saturating_add(gaps_.top().time.begin, max_lag_) < time; gaps_.pop()) {
            // Sources that paused together come back at nearly the same time, not at the very same.
            if (gaps_.top().time.end > saturating_add(time, max_lag_ / 8)) {
                declare(gaps_.top());
            }
        }
    }

private:
    Ticks max_lag_;
    std::priority_queue<Gap, std::vector<Gap>, std::greater<>> gaps_;
};

}  // namespace daqling
