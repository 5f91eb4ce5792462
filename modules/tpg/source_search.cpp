#include "modules/tpg/source_search.hpp"

#include <algorithm>

#include "daqling_core/record/packet_format.hpp"

namespace daqling {

void SourceSearch::take(const Packet& packet, const std::byte* next, Findings& findings) {
    const Header& header = packet.header;
    const std::scoped_lock lock{mutex_};
    if (packet.payload.size() != layout_.bytes) {
        ++findings.malformed;
    } else if (header.has(flag::duplicate)) {
        ++findings.duplicates;
    } else if (header.sequence < next_sequence_ || header.has(flag::mistimed)) {
        ++findings.late;
    } else {
        if (header.sequence != next_sequence_ || header.has(flag::resync)) {
            finder_.interrupt(findings.hits);
            conclude(findings);
        }
        next_sequence_ = header.sequence + 1;
        next_time_ = header.timestamp + layout_.ticks;
        finder_.process(packet.payload, header.timestamp, findings.hits, next);
        tally_.see(packet.payload, finder_);
        conclude(findings);
    }
}

void SourceSearch::end_before(Ticks time, Findings& findings) {
    const std::scoped_lock lock{mutex_};
    if (time > next_time_ + jitter_allowed(layout_.ticks)) {
        finder_.interrupt(findings.hits);
        conclude(findings);
    }
}

void SourceSearch::conclude(Findings& findings) {
    const auto fresh = std::span{findings.hits}.subspan(findings.batches.empty() ? 0 : findings.batches.back().end);
    if (!fresh.empty()) {
        const Ticks earliest = std::ranges::min_element(fresh, {}, &Hit::time_start)->time_start;
        findings.batches.push_back({this, next_sequence_ - 1, earliest, findings.hits.size()});
        ++unwritten_batches_;
        earliest_unwritten_ = std::min(earliest_unwritten_, earliest);
    }
    update_hold();
}

void SourceSearch::note_written() {
    const std::scoped_lock lock{mutex_};
    if (--unwritten_batches_ == 0) {
        earliest_unwritten_ = end_of_time;
        update_hold();
    }
}

void SourceSearch::update_hold() {
    if (const Ticks hold = std::min(earliest_unwritten_, finder_.earliest_open()); hold != holds_from()) {
        holds_from_.store(hold, std::memory_order_release);
    }
}

std::optional<ChannelTally::Totals> SourceSearch::totals() {
    const std::scoped_lock lock{mutex_};
    return finder_.has_pedestals() ? std::optional{tally_.totals(finder_)} : std::nullopt;
}

}  // namespace daqling
