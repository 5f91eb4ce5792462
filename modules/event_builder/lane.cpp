#include "modules/event_builder/lane.hpp"

#include <cmath>
#include <numeric>

namespace daqling {

Lane::Lane(Input& source, double clock_hz)
    : input{source},
      has_events{source.stream().content == Content::events},
      is_learning{!has_events && source.stream().learns_sources && source.sources().empty()},
      // A live ring must keep room for what comes meanwhile. Any other producer goes on while its next record fits.
      most_held_{source.stream().live
                     ? source.ring_bytes() / 4 * 3
                     : saturating_subtract(source.ring_bytes(), record_stride(source.stream().max_payload))},
      arrivals_{{source.position(), {}, {}}} {
    const auto millihertz = [](double hertz) { return std::max<std::int64_t>(1, std::llround(hertz * 1e3)); };
    const std::int64_t common = std::gcd(millihertz(clock_hz), millihertz(source.stream().clock_hz));
    numerator_ = millihertz(clock_hz) / common;
    denominator_ = millihertz(source.stream().clock_hz) / common;
    has_events_clock_ = numerator_ == denominator_;
    for (const auto& group : source.stream().groups) {
        time_range = convert(range_of(group.format.timestamp));
    }
}

void Lane::note_arrivals(Duration now) {
    // Coarsely, so that there are few however long the ring holds them.
    constexpr Duration grain = std::chrono::milliseconds{5};
    if (Arrival& newest = arrivals_.back(); input.head() != newest.end && now - newest.begun < grain) {
        newest = {input.head(), now, newest.begun};
    } else if (input.head() != newest.end) {
        arrivals_.push_back({input.head(), now, now});
    }
    while (arrivals_.size() > 1 && arrivals_.front().end <= oldest()) {
        arrivals_.pop_front();
    }
}

Duration Lane::arrival_of(Position position) const {
    const auto found = std::ranges::upper_bound(arrivals_, position, {}, &Arrival::end);
    return found == arrivals_.end() ? last_arrival() : found->time;
}

}  // namespace daqling
