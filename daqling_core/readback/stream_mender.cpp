#include "daqling_core/readback/stream_mender.hpp"

#include <map>
#include <set>

namespace daqling {
namespace {

void append_record(Header header, std::span<const std::byte> payload, std::vector<std::byte>& to) {
    header.size = static_cast<std::uint32_t>(payload.size());
    std::ranges::copy(bytes_of(header), std::back_inserter(to));
    std::ranges::copy(payload, std::back_inserter(to));
    to.resize((to.size() + 7) / 8 * 8);
}

}  // namespace

StreamMender::StreamMender(const Stream& stream)
    : has_events_{stream.content == Content::events || stream.content == Content::answers},
      has_absences_{stream.content == Content::fragments || stream.content == Content::hits},
      known_{stream.sources()} {}

bool StreamMender::admit(const Record& record) {
    if (record.is_data()) {
        Ticks& end = ends_[record.source];
        end = record.has(flag::mistimed) ? end : std::max(end, record.end());
    } else if (record.kind == Kind::absence && record.as<Absence>() == Absence::ended) {
        ends_.erase(record.source);
    } else if (record.kind == Kind::event_open) {
        // Whatever its description says: that may be a guess from a file in which no event opens.
        has_events_ = true;
        has_absences_ = false;
        opening_ = record;
    } else if (record.kind == Kind::event_close) {
        return std::exchange(opening_, std::nullopt).has_value();
    }
    return true;
}

std::vector<std::byte> StreamMender::bridge_gap() {
    std::vector<std::byte> records;
    const std::map<SourceId, Ticks> sending{ends_.begin(), ends_.end()};
    if (has_absences_) {
        for (const auto& [source, end] : sending) {
            append_record({.kind = Kind::absence, .source = source, .timestamp = end}, bytes_of(Absence::lost),
                          records);
        }
    } else if (has_events_ && opening_) {
        // Any source may have had a fragment in the piece that is lost.
        std::set<SourceId> sources{known_.begin(), known_.end()};
        for (const auto& [source, end] : sending) {
            sources.insert(source);
        }
        std::vector<Missing> missing;
        missing.reserve(sources.size());
        for (const auto source : sources) {
            missing.push_back({source, Absence::lost});
        }
        append_record({.kind = Kind::event_close,
                       .flags = flag::incomplete,
                       .sequence = opening_->sequence,
                       .timestamp = opening_->timestamp},
                      std::as_bytes(std::span{missing}), records);
    }
    return records;
}

}  // namespace daqling
