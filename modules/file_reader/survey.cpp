#include "modules/file_reader/survey.hpp"

#include <algorithm>

#include "daqling_core/record/payloads.hpp"
#include "daqling_core/record/sequence_tracker.hpp"

namespace daqling {
namespace {

/// The turns of a wrapping clock, -1, 0 or 1, that lie on the shortest way from one of its values to another.
std::int64_t turns_between(std::uint64_t from, std::uint64_t to, std::uint64_t range) {
    const bool forward = shortest_way(from, to, range) > 0;
    if (range == 0 || from == to || forward != (to < from)) {
        return 0;
    }
    return forward ? 1 : -1;
}

/// What is learned of one source.
struct Tally {
    Survey::Extent extent;
    std::uint64_t first_time = 0;
    std::uint64_t last_time = 0;
    std::uint64_t highest_time = 0;
    std::int64_t turns = 0;  ///< Of the clock, since its first packet.
    /// The source of the packet before its first, and the turns from that source's first packet to its own.
    const Tally* neighbour = nullptr;
    std::int64_t turns_after_neighbour = 0;
    std::int64_t first_turn = 0;
    bool disordered = false;
    /// Of the packets that the span does not account for: all without one, else duplicates and stragglers.
    std::unique_ptr<PeakMeter> peaks;

    void add(const LocatedPacket& packet, Ticks span, std::uint64_t range) {
        constexpr Ticks believed_packets = 1024;
        const Ticks time = packet.stamp.time;
        const bool is_first = packet.position.offset == extent.first.offset;
        extent.last_offset = packet.position.offset;
        turns += turns_between(last_time, time, range);
        disordered = time < std::exchange(last_time, time) || disordered;
        const bool advances = is_first || time > highest_time || highest_time - time > believed_packets * span;
        highest_time = advances ? time : highest_time;
        if (span == 0 || !advances) {
            peaks = peaks ? std::move(peaks) : std::make_unique<PeakMeter>();
            peaks->add(highest_time, record_stride(packet.size));
        }
    }
};

/// Counts each source's time from the same turn of the clock. A source begins near the packet before it, unless all
/// earlier sources have ended by then: it is then the first of a joined file, and begins near the start.
void line_up_clocks(const std::vector<Tally*>& by_appearance, std::uint64_t range) {
    std::uint64_t earlier_end = 0;
    std::int64_t earliest_turn = 0;
    for (Tally* tally : by_appearance) {
        tally->first_turn = tally->extent.first.offset < earlier_end
                                ? tally->neighbour->first_turn + tally->turns_after_neighbour
                                : turns_between(by_appearance.front()->first_time, tally->first_time, range);
        earlier_end = std::max(earlier_end, tally->extent.last_offset);
        earliest_turn = std::min(earliest_turn, tally->first_turn);
    }
    for (Tally* tally : by_appearance) {
        tally->extent.time_shift = static_cast<Ticks>(tally->first_turn - earliest_turn) * range;
    }
}

}  // namespace

Survey Survey::of(Packets& file, bool repeats) {
    const PacketFormat& format = file.format();
    const std::uint64_t range = range_of(format.timestamp);
    Survey survey{.file_bytes = file.size()};
    std::map<SourceId, Tally> tallies;
    std::vector<Tally*> by_appearance;
    const Tally* previous = nullptr;
    Window extent{end_of_time, 0};
    for (auto packet = file.locate({}); packet; packet = file.locate(packet->next())) {
        const Ticks time = packet->stamp.time;
        const auto [entry, is_new] = tallies.try_emplace(packet->stamp.source);
        Tally& tally = entry->second;
        if (tallies.size() > max_sources) {
            throw Error{R"(its file has more than {} sources. Is the "format" right?)", max_sources};
        }
        if (is_new) {
            tally = {.extent = {packet->position}, .first_time = time, .last_time = time, .neighbour = previous};
            tally.turns_after_neighbour =
                previous == nullptr ? 0 : previous->turns + turns_between(previous->last_time, time, range);
            by_appearance.push_back(&tally);
        }
        tally.add(*packet, format.span, range);
        previous = &tally;
        survey.whole_bytes = packet->next().offset;
        survey.largest_packet = std::max(survey.largest_packet, packet->size);
        extent = {std::min(extent.begin, time), std::max(extent.end, time)};
    }

    line_up_clocks(by_appearance, range);
    const std::uint64_t stride = record_stride(survey.largest_packet);
    for (auto& [id, tally] : tallies) {
        survey.sources[id] = tally.extent;
        survey.volume += tally.peaks ? tally.peaks->finish() : DataVolume{};
        survey.volume.bytes_per_tick += format.span > 0 ? static_cast<double>(stride) / format.span : 0;
        survey.volume.extra_bytes += tally.disordered ? (disorder_allowed + 1) * stride : 0;
    }
    if (repeats && !survey.volume.peak_bytes.empty()) {
        // A window may be longer than the file.
        const double length = static_cast<double>(extent.end - extent.begin) + std::max(format.span, 1U);
        survey.volume.bytes_per_tick += static_cast<double>(survey.volume.peak_bytes.back()) / length;
    }
    return survey;
}

Survey Survey::read(const Value& value) {
    Survey survey{.file_bytes = value.at("file_bytes").as_integer<std::uint64_t>(),
                  .whole_bytes = value.at("whole_bytes").as_integer<std::uint64_t>()};
    for (const auto& source : value.at("sources").as_list()) {
        const auto number = [&](std::size_t at) { return source.as_list().at(at).as_integer<std::uint64_t>(); };
        survey.sources[static_cast<SourceId>(number(0))] = {{number(1), number(2)}, number(3), number(4)};
    }
    return survey;
}

Value Survey::write() const {
    Value list = Value::list();
    for (const auto& [id, extent] : sources) {
        list.push(Value::list({id, extent.first.offset, extent.first.index, extent.last_offset, extent.time_shift}));
    }
    return Value::object({{"sources", std::move(list)}, {"file_bytes", file_bytes}, {"whole_bytes", whole_bytes}});
}

}  // namespace daqling
