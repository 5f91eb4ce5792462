// Sources, and how their sequences and clocks are brought into line.

#include "modules/event_builder/matcher.hpp"

namespace daqling {
namespace {

Key sequence_range_of(const PacketFormat& format) {
    const std::uint64_t range = range_of(format.sequence);
    return range % format.sequence_step == 0 ? range / format.sequence_step : 0;
}

/// The shorter of two ranges, of which 0 is endless.
Key shorter(Key one, Key other) { return one == 0 || other == 0 ? std::max(one, other) : std::min(one, other); }

Ticks to_ticks(Key key) { return static_cast<Ticks>(std::clamp<Key>(key, 0, end_of_time - 1)); }

}  // namespace

MatchedSource& Matcher::source_of(Lane& lane, SourceId id) {
    MatchedSource* source = lane.last != nullptr ? lane.last->follower : nullptr;
    if (source == nullptr || source->id != id) {
        const auto known = by_id_.find(id);
        source = known != by_id_.end() ? known->second : &add_source(lane, id);
        if (source->lane != &lane && (lane.builder == nullptr || source->lane->builder != lane.builder)) {
            throw Error{R"(gets source {} from both "{}" and "{}". Give one of their readers a "source_offset")", id,
                        source->lane->input.name(), lane.input.name()};
        }
        if (lane.last != nullptr) {
            lane.last->follower = source;
        }
    }
    return *(lane.last = source);
}

MatchedSource& Matcher::add_source(Lane& lane, SourceId id) {
    MatchedSource& source = sources_.emplace_back(MatchedSource{.id = id, .lane = &lane});
    source.offset = settings_.offsets.of(id, clock_hz_);
    const auto& groups = lane.input.stream().groups;
    const auto known =
        std::ranges::find_if(groups, [&](const auto& group) { return std::ranges::binary_search(group.sources, id); });
    if (!groups.empty()) {
        const PacketFormat& format = (known != groups.end() ? *known : groups.front()).format;
        source.sequence_range = sequence_range_of(format);
        source.has_clock = !format.timestamp.empty();
    }
    if (lane.input.stream().expects(id)) {
        lane.expected.push_back(&source);
    }
    return *(by_id_[id] = &source);
}

Key Matcher::key_of(MatchedSource& source, Lane& lane, const Header& header) {
    if (by_time_) {
        return *(reference_ = time_of(lane, header.timestamp) + source.offset);
    }
    if (!header.has(flag::mistimed)) {
        // Only clocks that wrap alike can be one clock.
        if (!lane.time_shift) {
            const bool is_alike = time_reference_ && time_reference_range_ == lane.time_range;
            lane.time_shift = is_alike ? line_up(lane.convert(header.timestamp), *time_reference_, lane.time_range) : 0;
        }
        time_reference_ = lane.convert(header.timestamp) + *lane.time_shift;
        time_reference_range_ = lane.time_range;
    }
    if (!source.history.has_begun()) {
        // A builder's numbers wrap as its sources' counters do, unless they count its events or decisions.
        if (lane.has_events && lane.input.stream().trigger.empty() && !lane.input.stream().groups.empty()) {
            source.sequence_range = sequence_range_of(lane.input.stream().groups.front().format);
        }
        if (reference_) {
            source.shift = line_up(header.sequence, *reference_, shorter(source.sequence_range, reference_range_));
        } else {
            reference_range_ = source.sequence_range;
        }
    }
    return *(reference_ = header.sequence + source.shift);
}

Key Matcher::time_of(Lane& lane, Ticks ticks) {
    const Key time = lane.convert(ticks);
    if (!lane.time_shift) {
        lane.time_shift = reference_ ? line_up(time, *reference_, shorter(lane.time_range, reference_range_)) : 0;
        reference_range_ = reference_ ? reference_range_ : lane.time_range;
    }
    return time + *lane.time_shift;
}

Key Matcher::floor_of(Lane& lane) {
    const Ticks watermark = lane.input.stated_watermark();
    if (watermark >= end_of_time - 1) {
        return highest_key;
    }
    // Only a fragment lines a clock up. Until then, a watermark of one that wraps says nothing.
    if (!lane.time_shift && (lane.time_range != 0 || reference_range_ != 0)) {
        return lowest_key;
    }
    return lane.convert(watermark) + lane.time_shift.value_or(0) + lowest_offset_;
}

void Matcher::fix_numbering() {
    if (lift_) {
        return;
    }
    // The source that has not yet wrapped keeps its numbers.
    lift_ = 0;
    for (const auto& source : sources_) {
        time_lift_ = std::max(time_lift_, -source.lane->time_shift.value_or(0));
        lift_ = by_time_ ? time_lift_ : std::max(*lift_, -source.shift);
    }
}

Header Matcher::lined_up(const MatchedSource& source, const Lane& lane, Header header) const {
    header.timestamp =
        to_ticks(lane.convert(header.timestamp) + lane.time_shift.value_or(0) + time_lift_ + source.offset);
    // Within another builder's event, a fragment's sequence need not be that event's number.
    if (!by_time_ && !lane.has_events) {
        header.sequence += static_cast<std::uint64_t>(source.shift + lift_.value_or(0));
    }
    header.span = static_cast<std::uint32_t>(std::min<Key>(lane.convert(header.span), UINT32_MAX));
    return header;
}

}  // namespace daqling
