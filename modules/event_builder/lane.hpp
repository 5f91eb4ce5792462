#pragma once

#include <deque>
#include <unordered_map>

#include "daqling_core/module/input.hpp"
#include "daqling_core/platform/clock.hpp"
#include "modules/event_builder/source_history.hpp"

namespace daqling {

struct Lane;

/// A source of fragments, or a builder whose events are matched as if they were one source's fragments.
struct MatchedSource {
    SourceId id = 0;
    Lane* lane = nullptr;
    SourceHistory history;
    Key shift = 0;  ///< What lines its sequences up with the others'.
    Key sequence_range = 0;
    std::int64_t offset = 0;
    bool has_clock = false;      ///< Its times are its own, and not those of arrival.
    std::uint64_t in_event = 0;  ///< The serial of the last event that it was in.
    Duration heard_at{};
    MatchedSource* follower = nullptr;  ///< Whose fragment came after its last, and so likely will again.
};

/// One input of a builder that matches by sequence or time. The fragments that it has read wait in their ring.
struct Lane {
    Lane(Input& source, double clock_hz);

    [[nodiscard]] bool has_events_clock() const { return has_events_clock_; }
    /// Its input's ticks, in those of the events.
    [[nodiscard]] Key convert(Ticks ticks) const {
        return has_events_clock_ ? ticks : ticks * numerator_ / denominator_;
    }

    /// Returns the fragment's number, by which it is found and let go.
    std::uint64_t hold(Position position) {
        held_.push_back(position);
        return let_go_ + held_.size() - 1;
    }

    void let_go(std::uint64_t number) {
        for (held_[number - let_go_] = Ring::detached; !held_.empty() && held_.front() == Ring::detached; ++let_go_) {
            held_.pop_front();
        }
    }

    [[nodiscard]] bool holds(std::uint64_t number) const {
        return number >= let_go_ && position_of(number) != Ring::detached;
    }
    [[nodiscard]] Position position_of(std::uint64_t number) const { return held_[number - let_go_]; }
    [[nodiscard]] std::uint64_t oldest_number() const { return let_go_; }
    /// From here on, it needs the ring.
    [[nodiscard]] Position oldest() const { return held_.empty() ? input.position() : held_.front(); }
    /// Whether it holds so much that it may read no more.
    [[nodiscard]] bool is_full() const { return input.position() - oldest() > most_held_; }
    /// Whether a producer that cannot wait is about to drop.
    [[nodiscard]] bool is_overflowing() const { return input.stream().live && input.head() - oldest() > most_held_; }

    /// At the start of each step.
    void note_arrivals(Duration now);
    /// About when the record at this position came, and never earlier.
    [[nodiscard]] Duration arrival_of(Position position) const;
    [[nodiscard]] Duration last_arrival() const { return arrivals_.back().time; }

    Input& input;
    bool has_events;
    /// Sources may come of which nothing is known yet, and events have not begun.
    bool is_learning;
    std::vector<MatchedSource*> expected;
    MatchedSource* last = nullptr;
    Key time_range = 0;
    std::optional<Key> time_shift;  ///< What lines its clock up with the others'.
    Position last_written = 0;
    Position stated_at = 0;  ///< Where it was when the builder last stated a watermark.

    // About the event with this serial:
    std::uint64_t serial = 0;
    std::size_t settled = 0;  ///< How many of `expected` are known to have nothing more for it.
    std::uint64_t given_up = 0;

    // For one that has events:
    MatchedSource* builder = nullptr;  ///< Replicas have the same.
    enum class Copying : std::uint8_t { nothing, into_event, aside } copying = Copying::nothing;

private:
    struct Arrival {
        Position end;
        Duration time;
        Duration begun;
    };

    bool has_events_clock_ = false;
    Key numerator_;
    Key denominator_;
    std::uint64_t most_held_;
    std::deque<Position> held_;
    std::uint64_t let_go_ = 0;
    std::deque<Arrival> arrivals_;
};

}  // namespace daqling
