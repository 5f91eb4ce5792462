#pragma once

#include "daqling_core/ring/prefetch.hpp"
#include "modules/event_builder/lane.hpp"

namespace daqling {

/// Looks ahead in a builder's inputs for rows: the unflagged fragments of one number, one of each source in its turn.
/// The inputs hear of the rows that were taken only at `pop`, which is what makes it quick.
class RowFinder {
public:
    /// Returns false if an input's batch is used up.
    bool begin(std::deque<Lane>& lanes) {
        cursors_.clear();
        std::size_t sources = 0;
        for (auto& lane : lanes) {
            const Record* record = lane.input.peek();
            if (record == nullptr) {
                return false;
            }
            const std::byte* first = record->bytes().data();
            cursors_.push_back(
                {&lane.input, lane.expected, first, first, first, first + (lane.input.head() - lane.input.position())});
            sources += lane.expected.size();
        }
        fragments_.resize(sources);
        return true;
    }

    /// Whether the row of this number comes next.
    bool find(std::uint64_t number) {
        Window extent{end_of_time, 0};
        Ticks latest_stamp = 0;
        std::size_t bytes = 0;
        const Record** found = fragments_.data();
        for (auto& cursor : cursors_) {
            const std::byte* next = cursor.taken;
            for (const MatchedSource* source : cursor.sources) {
                while (next != cursor.end && Record::at(next).kind == Kind::watermark) {
                    next += record_stride(Record::at(next).size);
                }
                if (next == cursor.end) {
                    return false;
                }
                const Record& record = Record::at(next);
                if (!record.is_data() || record.flags != 0 || record.sequence != number ||
                    record.source != source->id) {
                    return false;
                }
                extent = {std::min(extent.begin, record.timestamp), std::max(extent.end, record.end())};
                latest_stamp = std::max(latest_stamp, source->has_clock ? record.timestamp : 0);
                *found++ = &record;
                prefetch_ahead<false>(next, record.size);
                bytes += record_stride(record.size);
                next += record_stride(record.size);
            }
            cursor.found = next;
        }
        extent_ = extent;
        latest_stamp_ = latest_stamp;
        bytes_ = bytes;
        return true;
    }

    // Of the row that was found:
    [[nodiscard]] std::span<const Record* const> fragments() const { return fragments_; }
    [[nodiscard]] std::size_t bytes() const { return bytes_; }
    [[nodiscard]] Window extent() const { return extent_; }
    /// Of the sources that have a clock.
    [[nodiscard]] Ticks latest_stamp() const { return latest_stamp_; }

    /// Moves past that row.
    void take() {
        for (auto& cursor : cursors_) {
            cursor.taken = cursor.found;
        }
    }

    void pop() {
        for (const auto& cursor : cursors_) {
            cursor.input->pop_bytes(static_cast<std::size_t>(cursor.taken - cursor.first));
        }
    }

private:
    struct Cursor {
        Input* input;
        std::span<MatchedSource* const> sources;
        const std::byte* first;
        const std::byte* taken;
        const std::byte* found;
        const std::byte* end;
    };

    std::vector<Cursor> cursors_;
    std::vector<const Record*> fragments_;
    std::size_t bytes_ = 0;
    Window extent_;
    Ticks latest_stamp_ = 0;
};

}  // namespace daqling
