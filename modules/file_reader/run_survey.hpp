#pragma once

#include <deque>
#include <set>

#include "daqling_core/module/data_volume.hpp"
#include "daqling_core/record/payloads.hpp"

namespace daqling {

/// What a plan needs to know of a recorded stream. Its stored volume will not do: that of a live stream is a guess,
/// which could be wrong at the price of a drop, where a replay would stall.
class RunSurvey {
public:
    std::set<SourceId> sources;
    std::uint32_t max_payload = 0;
    Window time{end_of_time, 0};
    Window numbers{std::numeric_limits<std::uint64_t>::max(), 0};  ///< Of events or decisions.

    void add(const Record& record, Ticks watermark) {
        max_payload = std::max(max_payload, record.size);
        peaks_.add(watermark, record.bytes().size());
        if (record.kind == Kind::event_open || record.kind == Kind::decision) {
            widen(numbers, {record.sequence, record.sequence + 1});
            widen(time, record.as<Window>());
        } else if (record.is_data() || record.kind == Kind::absence) {
            sources.insert(record.source);
        }
        if (record.is_data() && !record.has(flag::mistimed)) {
            widen(time, {record.timestamp, record.end()});
            has_instants_ = has_instants_ || record.span == 0;
            ++records_;
            if (ahead_.empty() || (record.end() > ahead_.back().end && bytes_ - ahead_.back().position > grain)) {
                ahead_.push_back({record.end(), bytes_});
            }
            ahead_.back().end = std::max(ahead_.back().end, record.end());
        }
        bytes_ += record.bytes().size();
        backlog_ = std::max(backlog_, ahead_.empty() ? 0 : bytes_ - ahead_.front().position);
        while (!ahead_.empty() && ahead_.front().end <= watermark) {
            ahead_.pop_front();
        }
    }

    /// From the start of one pass to that of the next.
    [[nodiscard]] Ticks length() const {
        const Ticks covered = std::max<Ticks>(1, saturating_subtract(time.end, time.begin));
        const std::uint64_t each = records_ / std::max<std::size_t>(1, sources.size());
        return has_instants_ && each > 1 ? covered - 1 + std::max<Ticks>(1, (covered - 1) / (each - 1)) : covered;
    }

    [[nodiscard]] DataVolume finish(bool repeats) {
        DataVolume volume = peaks_.finish();
        volume.extra_bytes = backlog_;
        // A window may be longer than a pass.
        volume.bytes_per_tick = repeats ? static_cast<double>(bytes_) / static_cast<double>(length()) : 0;
        return volume;
    }

private:
    static constexpr std::uint64_t grain = 16U << 10U;

    /// A stretch of the stream that the watermark has not passed.
    struct Ahead {
        Ticks end;
        std::uint64_t position;
    };

    static void widen(Window& range, Window by) {
        range = {std::min(range.begin, by.begin), std::max(range.end, by.end)};
    }

    PeakMeter peaks_;  ///< By the watermark, which is what frees a ring.
    std::deque<Ahead> ahead_;
    std::uint64_t bytes_ = 0;
    std::uint64_t records_ = 0;
    std::uint64_t backlog_ = 0;
    bool has_instants_ = false;
};

}  // namespace daqling
