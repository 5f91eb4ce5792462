#include "daqling_core/record/sequence_tracker.hpp"

#include <algorithm>
#include <utility>

namespace daqling {
namespace {

__extension__ using Wide = __int128;

constexpr std::int64_t max_lost_in_one_step = 1 << 24;

constexpr Wide widen_range(std::uint64_t range) { return range == 0 ? Wide{1} << 64U : Wide{range}; }

}  // namespace

std::int64_t shortest_way(std::uint64_t from, std::uint64_t to, std::uint64_t range) {
    if (range == 0) {
        return static_cast<std::int64_t>(to - from);
    }
    const std::uint64_t forward = to >= from ? to - from : range - (from - to);
    return static_cast<std::int64_t>(forward < range - forward ? forward : forward - range);
}

SequenceTracker::SequenceTracker(const PacketFormat& format)
    : has_counter_{!format.sequence.empty()},
      counter_range_{range_of(format.sequence)},
      counter_step_{format.sequence_step},
      time_range_{range_of(format.timestamp)},
      span_{format.timestamp.empty() ? 0 : format.span} {
    if (counter_range_ != 0) {
        believed_step_ = static_cast<std::int64_t>(
            std::clamp<std::uint64_t>(counter_range_ / counter_step_ / 4, 1, max_believed_step));
    }
}

void SequenceTracker::resume(const Bookmark& bookmark) {
    newest_ = {.counter = bookmark.counter, .time = time_range_ == 0 ? bookmark.time : bookmark.time % time_range_};
    newest_sequence_ = bookmark.sequence;
    newest_time_ = bookmark.time;
    seen_.set();
}

SequenceTracker::Verdict SequenceTracker::judge(const PacketStamp& stamp) {
    Verdict verdict;
    if (!newest_) {
        verdict.packet = begin(stamp);
        return verdict;
    }
    auto step = step_between(*newest_, stamp);
    if (suspect_) {
        const auto from_suspect = step_between(*suspect_, stamp);
        if (from_suspect == 1 || (!believable(step) && from_suspect > 0 && from_suspect <= believed_step_)) {
            verdict.suspect = jump(*suspect_);
            step = from_suspect;
        } else {
            verdict.suspect_malformed = true;
        }
        suspect_.reset();
    }
    if (!step || !believable(step)) {
        suspect_ = stamp;
    } else if (*step > 0) {
        verdict.packet = advance(stamp, *step);
        check_time(*verdict.packet, false);
    } else {
        verdict.packet = look_back(stamp, static_cast<std::uint64_t>(-*step));
    }
    return verdict;
}

Placement SequenceTracker::believe(const PacketStamp& stamp) {
    const auto placement = judge(stamp).packet;
    suspect_.reset();
    return placement ? *placement : jump(stamp);
}

std::optional<std::int64_t> SequenceTracker::step_between(const PacketStamp& from, const PacketStamp& to) const {
    const std::int64_t counted = shortest_way(from.counter, to.counter, counter_range_);
    const auto counter_step = static_cast<std::int64_t>(counter_step_);
    if (span_ == 0) {
        if (!has_counter_ || counted == counter_step) {
            return 1;
        }
        return counted % counter_step == 0 ? std::optional{counted / counter_step} : std::nullopt;
    }

    const std::int64_t elapsed = shortest_way(from.time, to.time, time_range_);
    if (elapsed == span_ && (!has_counter_ || counted == counter_step)) {
        return 1;
    }
    const Wide half_span = span_ / 2;
    const Wide packets = (elapsed + (elapsed < 0 ? -half_span : half_span)) / span_;
    const Wide jitter = elapsed - packets * span_;
    if (std::max(jitter, -jitter) > jitter_allowed(span_) ||
        (has_counter_ && (packets * counter_step - counted) % widen_range(counter_range_) != 0)) {
        return std::nullopt;
    }
    return static_cast<std::int64_t>(packets);
}

bool SequenceTracker::believable(std::optional<std::int64_t> step) const {
    return step && *step <= believed_step_ && *step >= -believed_step_ &&
           (*step >= 0 || static_cast<std::uint64_t>(-*step) <= newest_sequence_);
}

Ticks SequenceTracker::widen(std::uint64_t time) const {
    if (time_range_ == 0) {
        return time;
    }
    // From a time that is corrupt and too high, the shortest way leads back. From one too low it might not.
    const Ticks base = std::max(settled_time_.value_or(0), newest_time_);
    const Wide widened = Wide{base} + shortest_way(base % time_range_, time, time_range_);
    return widened < 0 ? time : static_cast<Ticks>(widened);
}

Placement SequenceTracker::begin(const PacketStamp& stamp) {
    newest_ = stamp;
    first_sequence_ = newest_sequence_ = has_counter_ ? stamp.counter / counter_step_ : 0;
    newest_time_ = widen(stamp.time);
    seen_.set(newest_sequence_ % remembered);
    return {.sequence = newest_sequence_, .timestamp = newest_time_};
}

Placement SequenceTracker::jump(const PacketStamp& stamp) {
    const std::int64_t step = step_between(newest_.value_or(stamp), stamp).value_or(0);
    // Where counter and time agree, no gap is too long to be a loss.
    const bool loss = step > 0 && (step < max_lost_in_one_step || (has_counter_ && span_ > 0));
    Placement placement = advance(stamp, loss ? step : 1);
    placement.flags = loss ? 0 : flag::resync;
    check_time(placement, true);
    return placement;
}

Placement SequenceTracker::advance(const PacketStamp& stamp, std::int64_t step) {
    const auto distance = static_cast<std::uint64_t>(step);
    for (std::uint64_t skipped = 1; skipped < std::min(distance, remembered + 1); ++skipped) {
        seen_.reset((newest_sequence_ + skipped) % remembered);
    }
    newest_ = stamp;
    newest_sequence_ += distance;
    seen_.set(newest_sequence_ % remembered);
    return {.sequence = newest_sequence_, .timestamp = widen(stamp.time), .lost = step - 1};
}

Placement SequenceTracker::look_back(const PacketStamp& stamp, std::uint64_t distance) {
    Placement placement{.sequence = newest_sequence_ - distance, .timestamp = widen(stamp.time)};
    if (seen_.test(placement.sequence % remembered)) {
        placement.flags = flag::duplicate;
        return placement;
    }
    seen_.set(placement.sequence % remembered);
    placement.flags = flag::reordered;
    placement.lost = -1;
    if (placement.sequence < first_sequence_) {
        placement.lost = static_cast<std::int64_t>(first_sequence_ - placement.sequence - 1);
        first_sequence_ = placement.sequence;
    }
    return placement;
}

void SequenceTracker::check_time(Placement& placement, bool confirmed) {
    const Ticks now = placement.timestamp;
    const Ticks previous = newest_time_;
    newest_time_ = now;
    // With a span, the previous time was vouched for by its counter, and a confirmed one by the packet after it.
    // Without, it takes two in a row behind the settled time.
    placement.time_went_back =
        settled_time_ && ((confirmed && span_ > 0 && now < previous) || std::max(previous, now) < *settled_time_);
    if (placement.time_went_back) {
        settled_time_ = now;
    } else if (settled_time_ > now) {
        placement.flags |= flag::mistimed;
    } else if (!settled_time_ && !confirmed && !doubted_first_time_ && now < previous) {
        doubted_first_time_ = previous;  // One of the first two is wrong, and the third will say which.
    } else if (const auto first = std::exchange(doubted_first_time_, std::nullopt)) {
        placement.mistimed_before = now >= *first ? 1 : 2;
        settled_time_ = now >= *first ? *first : std::min(previous, now);
    } else {
        placement.mistimed_before = previous > now ? 1 : 0;
        const Ticks settled = std::max(settled_time_.value_or(0), std::min(previous, now));
        longest_settled_step_ = std::max(longest_settled_step_, settled - settled_time_.value_or(settled));
        settled_time_ = settled;
    }
}

bool SequenceTracker::ends_with_wild_time(Ticks least) const {
    constexpr Ticks wild_factor = 1000;
    const Ticks leap = saturating_subtract(newest_time_, settled_time_.value_or(newest_time_));
    return span_ == 0 && longest_settled_step_ > 0 && leap > least && leap / wild_factor > longest_settled_step_;
}

}  // namespace daqling
