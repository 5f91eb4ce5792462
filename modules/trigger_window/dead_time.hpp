#pragma once

#include <algorithm>
#include <optional>

#include "daqling_core/module/counter.hpp"
#include "daqling_core/record/record.hpp"

namespace daqling {

/// Divides data time into that in which a trigger could have decided, and that in which it could not.
class DeadTime {
public:
    enum class State : std::uint8_t { live, dead, paused };

    DeadTime(Counter dead, Counter live) : dead_{dead}, live_{live} {}

    /// Books the time since the last call. That of a pause is neither dead nor live.
    void book_until(Ticks time, State state) {
        const Ticks since = booked_until_.value_or(time);
        booked_until_ = std::max(since, time);
        if (time > since && state != State::paused) {
            const Ticks dead = (state == State::dead ? time : std::clamp(dead_until_, since, time)) - since;
            dead_ += dead;
            live_ += time - since - dead;
        }
    }

    /// The time up to here will be dead, whatever the state.
    void stay_dead_until(Ticks time) { dead_until_ = time; }

    [[nodiscard]] Ticks dead() const { return dead_.value(); }
    [[nodiscard]] Ticks total() const { return dead_.value() + live_.value(); }

private:
    Counter dead_;
    Counter live_;
    std::optional<Ticks> booked_until_;
    Ticks dead_until_ = 0;
};

}  // namespace daqling
