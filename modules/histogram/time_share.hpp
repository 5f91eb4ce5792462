#pragma once

#include <algorithm>

#include "daqling_core/platform/clock.hpp"

namespace daqling::histogram {

/// Does background work in short slices, and says how long to rest so that it takes only a share of the time.
class TimeShare {
public:
    explicit TimeShare(double share) : rest_per_work_{1 / share - 1} {}

    [[nodiscard]] Duration rest() const { return std::max(Duration{}, rested_at_ - Clock::now()); }

    /// Calls `step` until it returns false or the slice is over.
    template <typename Step>
    void work(Step step) {
        const auto start = Clock::now();
        while (step() && Clock::now() - start < slice) {
        }
        const auto end = Clock::now();
        // A thread that was merely kept from running has no more to make up for.
        rested_at_ = end + from_seconds(to_seconds(std::min(end - start, 10 * slice)) * rest_per_work_);
    }

private:
    static constexpr Duration slice = std::chrono::microseconds{200};

    double rest_per_work_;
    Clock::time_point rested_at_;
};

}  // namespace daqling::histogram
