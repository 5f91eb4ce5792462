#include "modules/latency_buffer/coverage.hpp"

#include <algorithm>
#include <utility>

#include "daqling_core/record/packet_format.hpp"

namespace daqling {

void Coverage::add(const Header& record) {
    if (record.has(flag::duplicate)) {
        return;
    }
    if (last_ && record.sequence <= last_->sequence) {
        fill(record);
        return;
    }
    std::optional<Absence> reason;
    if (const auto said = std::exchange(absence_, std::nullopt);
        said == Absence::silent || said == Absence::prescaled) {
        reason = said;
    } else if (!last_) {
        reason = at_first_;
    } else if (record.has(flag::resync) && (record.sequence == last_->sequence + 1 || said == Absence::resync)) {
        reason = Absence::resync;
    } else if (record.sequence > last_->sequence + 1) {
        reason = Absence::lost;
    }
    if (reason) {
        holes_.push_back(
            {{last_ ? last_->end() : 0, record.timestamp}, last_ ? last_->sequence + 1 : 0, record.sequence, *reason});
    }
    shares_ticks_ = shares_ticks_ || (last_ && last_->timestamp == record.timestamp);
    last_ = record;
}

void Coverage::fill(const Header& record) {
    auto hole = std::ranges::upper_bound(holes_, record.sequence, {}, &Hole::end_sequence);
    if (hole == holes_.end() || hole->first_sequence > record.sequence) {
        return;
    }
    // Nothing has vouched for its time, which must not put the holes out of order.
    const auto [begin, end] = hole->time;
    const Ticks from = std::min(std::max(record.timestamp, saturating_subtract(begin, 1)), end);
    const Ticks to = std::max(std::min(record.end(), saturating_add(end, 1)), begin);
    const Hole before{{begin, from}, hole->first_sequence, record.sequence, hole->reason};
    const Hole after{{to, end}, record.sequence + 1, hole->end_sequence, Absence::lost};
    hole = holes_.erase(hole);
    if (after.first_sequence < after.end_sequence) {
        hole = holes_.insert(hole, after);
    }
    if (before.first_sequence < before.end_sequence || before.reason != Absence::lost) {
        holes_.insert(hole, before);
    }
}

void Coverage::forget_before(Ticks time) {
    while (!holes_.empty() && holes_.front().time.end < time) {
        holes_.pop_front();
    }
}

std::optional<Absence> Coverage::judge(Window window, bool has_ended) const {
    auto worst = judge_tail(window, has_ended);
    auto hole = std::ranges::partition_point(holes_, [&](const Hole& each) { return each.time.end < window.begin; });
    for (; hole != holes_.end() && hole->time.begin <= window.end; ++hole) {
        const auto& [time, first_sequence, end_sequence, reason] = *hole;
        const Ticks margin = shares_ticks_ && reason == Absence::lost ? 1 : 0;
        if (window.overlaps(Window{saturating_subtract(time.begin, margin), time.end + margin})) {
            worst = std::max(worst, std::optional{reason});
        }
    }
    return worst;
}

std::optional<Absence> Coverage::judge_tail(Window window, bool has_ended) const {
    if (!last_) {
        return absence_ == Absence::silent ? Absence::silent : at_first_;
    }
    if (last_->end() >= saturating_add(window.end, shares_ticks_ && absence_ == Absence::lost ? 1 : 0)) {
        return std::nullopt;
    }
    if (absence_ || has_ended) {
        return absence_.value_or(Absence::ended);
    }
    // The watermark has passed. A source of instants had nothing more to say; one of spans should have had.
    const bool follows_on = window.end - last_->end() <= jitter_allowed(last_->span);
    return last_->span == 0 || follows_on ? std::nullopt : std::optional{Absence::lost};
}

}  // namespace daqling
