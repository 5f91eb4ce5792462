// When to stop waiting for an input.

#include "modules/event_builder/matcher.hpp"

namespace daqling {
namespace {

constexpr Duration default_timeout = std::chrono::seconds{2};

}  // namespace

bool Matcher::may_give_up(Lane& lane) {
    if (!lane.input.is_drained() || lane.input.is_held_back()) {
        return false;
    }
    const auto waiting = waiting_since(lane);
    if (!waiting) {
        return false;
    }
    const auto is_pressing = [&](const Lane& other) {
        return other.is_overflowing() && context_.must_spare(other.input);
    };
    if (std::ranges::none_of(lanes_, is_pressing)) {
        const auto quiet = quiet_since(lane);
        if (!quiet || lane.input.is_delayed()) {
            return false;
        }
        const Duration deadline = std::max(*waiting, *quiet) + patience_with(lane);
        if (now_ < deadline) {
            wake_after_ = deadline - now_;
            return false;
        }
        // Unless it is told to, it does not take a pause of all sources for the silence of some.
        const auto goes_on = [&](const Lane& other) {
            return other.last_arrival() >= deadline || other.input.is_held_back();
        };
        if (!settings_.timeout && !lane.is_learning && std::ranges::none_of(lanes_, goes_on)) {
            return false;
        }
    }
    events_.note_impatience(R"(stopped waiting for a source, at its "timeout" or before a live ring was full)");
    if (std::exchange(lane.is_learning, false) && !is_settled(lane)) {
        return may_give_up(lane);
    }
    lane.given_up = serial_;
    return true;
}

Duration Matcher::patience_with(const Lane& lane) const {
    const Duration timeout = settings_.timeout.value_or(default_timeout);
    if (!by_time_ || !lane.input.stream().live) {
        return timeout;
    }
    // A reader may keep a lone packet back for a while, in the hope that the next will vouch for its time.
    const bool has_settled = lane.input.stated_watermark() > 0;
    return std::max<Duration>(timeout, std::chrono::milliseconds{has_settled ? 500 : 1500});
}

std::optional<Duration> Matcher::waiting_since(const Lane& lane) {
    if (has_event()) {
        arrived_at_ = arrived_at_ ? arrived_at_ : begun_by_->arrival_of(begun_at_);
        return arrived_at_;
    }
    std::optional<Duration> earliest;
    for (auto& other : lanes_) {
        take_watermarks(other);
        if (&other != &lane && !other.input.is_drained()) {
            earliest = std::min(earliest.value_or(Duration::max()), other.arrival_of(other.input.position()));
        }
    }
    return earliest;
}

std::optional<Duration> Matcher::quiet_since(const Lane& lane) const {
    const bool may_time_out = settings_.timeout || lane.input.is_fed_live();
    Duration heard{};
    if (by_time_ || lane.has_events || !has_event()) {
        heard = lane.last_arrival();
    }
    bool all_are_silent = !lane.expected.empty();
    for (const MatchedSource* source : lane.expected) {
        if (by_time_ || !has_event() || !is_settled(*source)) {
            all_are_silent = all_are_silent && source->history.absence() == Absence::silent;
            // One that is behind may still get there. One that has passed the event has had its chance.
            heard = source->history.newest() < first_ ? std::max(heard, source->heard_at) : heard;
        }
    }
    return may_time_out || all_are_silent ? std::optional{heard} : std::nullopt;
}

}  // namespace daqling
