// A short way for the usual case by sequence: every input offers the next event's fragments, in the order of their
// sources. It gives what the long way would, and leaves all else to that.

#include "modules/event_builder/matcher.hpp"

namespace daqling {

void Matcher::build_rows() {
    const auto is_plain = [this](const Lane& lane) {
        return !lane.has_events && !lane.is_learning && lane.input.is_contiguous() && !lane.expected.empty() &&
               std::ranges::all_of(lane.expected, [this](const MatchedSource* source) {
                   return source->history.newest() == done_ && !source->history.absence() && is_in_line(*source);
               });
    };
    if (by_time_ || !lift_ || has_event() || !waiting_.empty() || !std::ranges::all_of(lanes_, is_plain)) {
        return;
    }
    const Key before = done_;
    const Key lift = *lift_;
    while (rows_.begin(lanes_) && build_some_rows(static_cast<std::uint64_t>(done_ + lift) + 1)) {
    }
    if (done_ == before) {
        return;
    }
    reference_ = done_;
    for (auto& lane : lanes_) {
        for (MatchedSource* source : lane.expected) {
            source->history.add(done_, false, done_);
            source->heard_at = now_;
        }
    }
}

bool Matcher::build_some_rows(std::uint64_t number) {
    // So little that it is still in the first cache when it is popped.
    constexpr std::size_t most_bytes = 16U << 10U;
    std::size_t bytes = 0;
    // It never waits for room. A run could end meanwhile, with fragments that are written and not yet counted as read.
    for (; bytes < most_bytes && rows_.find(number) && events_.has_room(rows_.bytes()) &&
           slips_.passes(rows_.extent().begin, rows_.latest_stamp());
         ++number) {
        const Window extent = rows_.extent();
        events_.open(number, extent.begin, bytes_of(EventOpening{extent, number}));
        events_.add_all(rows_.fragments(), rows_.bytes());
        events_.close(extent.begin, missing_);
        rows_.take();
        bytes += rows_.bytes();
        ++done_;
    }
    rows_.pop();
    return bytes >= most_bytes;
}

}  // namespace daqling
