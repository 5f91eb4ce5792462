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
    for (auto number = static_cast<std::uint64_t>(done_ + *lift_) + 1; find_row(number); ++number) {
        events_.open(number, extent_.begin, bytes_of(EventOpening{extent_, number}));
        for (const auto& [input, record] : row_) {
            if (record->is_data()) {
                events_.add(*record, record->payload());
            }
            input->pop(*record);
        }
        events_.close(extent_.begin, missing_);
        ++done_;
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

bool Matcher::find_row(std::uint64_t number) {
    row_.clear();
    Window extent{end_of_time, 0};
    Ticks latest_stamp = 0;
    for (auto& lane : lanes_) {
        const Record* record = lane.input.peek();
        std::uint64_t left = record != nullptr ? lane.input.head() - lane.input.position() : 0;
        for (auto source = lane.expected.begin(); source != lane.expected.end();) {
            if (left == 0) {
                return false;
            }
            if (record->kind != Kind::watermark) {
                if (!record->is_data() || record->flags != 0 || record->sequence != number ||
                    record->source != (*source)->id) {
                    return false;
                }
                extent = {std::min(extent.begin, record->timestamp), std::max(extent.end, record->end())};
                latest_stamp = std::max(latest_stamp, (*source++)->has_clock ? record->timestamp : 0);
            }
            auto& entry = row_.emplace_back();
            entry.first = &lane.input;
            entry.second = record;
            const auto bytes = record->bytes();
            prefetch_ahead<false>(bytes.data(), record->size);
            left -= bytes.size();
            record = &Record::at(bytes.data() + bytes.size());
        }
    }
    extent_ = extent;
    return slips_.passes(extent.begin, latest_stamp);
}

}  // namespace daqling
