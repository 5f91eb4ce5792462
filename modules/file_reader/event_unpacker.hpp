#pragma once

#include <set>
#include <tuple>

#include "daqling_core/module/stream.hpp"

namespace daqling {

/// Picks from a stream of events its watermarks and its fragments, each once although windows overlap.
class EventUnpacker {
public:
    explicit EventUnpacker(const Stream& stream) {
        for (const auto& group : stream.groups) {
            longest_span_ = std::max<Ticks>(longest_span_, group.format.span);
        }
    }

    /// That of the fragments, for that of the events: a fragment may begin before its window.
    [[nodiscard]] Ticks watermark(Ticks of_events) const {
        return of_events == end_of_time ? of_events : saturating_subtract(of_events, longest_span_);
    }

    bool admit(const Record& record, Ticks events_watermark) {
        while (!given_.empty() && std::get<0>(*given_.begin()) < watermark(events_watermark)) {
            given_.erase(given_.begin());
        }
        if (given_.size() > most_remembered) {
            given_.erase(given_.begin());
        }
        return record.kind == Kind::watermark ||
               (record.kind == Kind::fragment &&
                given_.emplace(record.timestamp, record.source, record.sequence, record.has(flag::duplicate)).second);
    }

private:
    /// For a stream without watermarks.
    static constexpr std::size_t most_remembered = 1U << 20U;

    Ticks longest_span_ = 0;
    std::set<std::tuple<Ticks, SourceId, std::uint64_t, bool>> given_;
};

}  // namespace daqling
