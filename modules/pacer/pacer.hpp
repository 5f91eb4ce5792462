#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "daqling_core/platform/clock.hpp"

namespace daqling {

/// Holds some work to a rate, in slices of 2 ms. Time that went unused is not made up for. The rate may be infinite.
class Pacer {
public:
    explicit Pacer(double units_per_second) : rate_{units_per_second} {}

    /// How many units may be done now: none, or a slice of at least one.
    [[nodiscard]] std::uint64_t allowance(Clock::time_point now) const {
        return paid_until_ > now ? 0 : static_cast<std::uint64_t>(std::clamp(rate_ * to_seconds(slice), 1.0, 0x1p62));
    }

    void spend(std::uint64_t units, Clock::time_point now) {
        paid_until_ = std::max(paid_until_, now - slice) + from_seconds(static_cast<double>(units) / rate_);
    }

    /// How long until there is an allowance again, if there is none.
    [[nodiscard]] std::optional<Duration> wait(Clock::time_point now) const {
        return paid_until_ > now ? std::optional{paid_until_ - now} : std::nullopt;
    }

private:
    static constexpr Duration slice = std::chrono::milliseconds{2};

    double rate_;
    Clock::time_point paid_until_;
};

}  // namespace daqling
