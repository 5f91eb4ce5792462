#include "modules/file_reader/survey.hpp"

#include <algorithm>

#include "daqling_core/record/payloads.hpp"
#include "daqling_core/record/sequence_tracker.hpp"

namespace daqling {
namespace {

/// Says in which turn of a wrapping clock each source begins, counted from that of the file's first packet.
///
/// A source begins either beside the packet before it, if sources are interleaved, or at the start, if files were
/// joined. Whichever is nearer on the clock's face is taken.
class TurnCounter {
public:
    TurnCounter(std::uint64_t range, std::uint64_t first) : range_{range}, first_{first}, last_{first} {}

    std::int64_t begin_source(std::uint64_t time) {
        if (range_ == 0) {
            return 0;
        }
        const std::int64_t from_first = shortest_way(first_, time, range_);
        const bool is_joined = std::abs(from_first) <= std::abs(shortest_way(last_, time, range_));
        if (is_joined) {
            last_ = first_;
            turn_ = 0;
        }
        follow(time);
        return turn_;
    }

    void follow(std::uint64_t time) {
        const bool forward = shortest_way(last_, time, range_) > 0;
        if (range_ != 0 && time != last_ && forward == (time < last_)) {
            turn_ += forward ? 1 : -1;
        }
        last_ = time;
    }

private:
    std::uint64_t range_;
    std::uint64_t first_;
    std::uint64_t last_;
    std::int64_t turn_ = 0;
};

struct Tally {
    Survey::Extent extent;
    std::int64_t first_turn = 0;
    std::uint64_t last_time = 0;
    bool disordered = false;
    std::unique_ptr<PeakMeter> peaks;  ///< Only for packets without a span.
};

}  // namespace

Survey Survey::of(PacketFile& file, bool repeats) {
    const PacketFormat& format = file.format();
    Survey survey{.file_bytes = file.size()};
    std::map<SourceId, Tally> tallies;
    TurnCounter turns{range_of(format.timestamp), file.locate({}).value_or(LocatedPacket{}).stamp.time};
    Window extent{end_of_time, 0};
    for (auto packet = file.locate({}); packet; packet = file.locate(packet->next())) {
        const Ticks time = packet->stamp.time;
        const auto [entry, is_new] = tallies.try_emplace(packet->stamp.source);
        Tally& tally = entry->second;
        if (tallies.size() > max_sources) {
            throw Error{R"(its file has more than {} sources. Is the "format" right?)", max_sources};
        }
        if (is_new) {
            tally = {{packet->position}, turns.begin_source(time), time};
            tally.peaks = format.span == 0 ? std::make_unique<PeakMeter>() : nullptr;
        }
        turns.follow(time);
        tally.extent.last_offset = packet->position.offset;
        tally.disordered = time < std::exchange(tally.last_time, time) || tally.disordered;
        if (tally.peaks) {
            tally.peaks->add(time, record_stride(packet->size));
        }
        survey.whole_bytes = packet->next().offset;
        survey.largest_packet = std::max(survey.largest_packet, packet->size);
        extent = {std::min(extent.begin, time), std::max(extent.end, time)};
    }

    std::int64_t earliest_turn = 0;
    for (const auto& [id, tally] : tallies) {
        earliest_turn = std::min(earliest_turn, tally.first_turn);
    }
    const std::uint64_t stride = record_stride(survey.largest_packet);
    for (auto& [id, tally] : tallies) {
        tally.extent.time_shift = static_cast<Ticks>(tally.first_turn - earliest_turn) * range_of(format.timestamp);
        survey.sources[id] = tally.extent;
        survey.volume += tally.peaks ? tally.peaks->finish() : DataVolume{static_cast<double>(stride) / format.span};
        survey.volume.extra_bytes += tally.disordered ? (disorder_allowed + 1) * stride : 0;
    }
    if (repeats && !survey.volume.peak_bytes.empty()) {
        // A window may be longer than the file.
        survey.volume.bytes_per_tick =
            static_cast<double>(survey.volume.peak_bytes.back()) / (static_cast<double>(extent.end - extent.begin) + 1);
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
