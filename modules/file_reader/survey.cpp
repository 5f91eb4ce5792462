#include "modules/file_reader/survey.hpp"

#include <algorithm>

namespace daqling {
namespace {

/// Packets without a span may come in bursts, by this much above their mean rate, before a ring is too small.
constexpr double burst_factor = 4;

}  // namespace

Survey Survey::of(PacketFile& file) {
    Survey survey{.file_bytes = file.size()};
    Ticks earliest = end_of_time;
    Ticks latest = 0;
    double ring_bytes = 0;
    for (auto packet = file.locate({}); packet; packet = file.locate(packet->next())) {
        auto& extent = survey.sources.try_emplace(packet->stamp.source, Extent{packet->position}).first->second;
        extent.last_offset = packet->position.offset;
        if (survey.sources.size() > max_sources) {
            throw Error{R"(its file has more than {} sources. Is the "format" right?)", max_sources};
        }
        survey.whole_bytes = packet->next().offset;
        survey.largest_packet = std::max(survey.largest_packet, packet->size);
        earliest = std::min(earliest, packet->stamp.time);
        latest = std::max(latest, packet->stamp.time);
        ring_bytes += static_cast<double>(record_stride(packet->size));
    }
    if (file.format().span > 0) {
        survey.bytes_per_tick =
            static_cast<double>(survey.sources.size() * record_stride(survey.largest_packet)) / file.format().span;
    } else if (latest > earliest) {
        survey.bytes_per_tick = burst_factor * ring_bytes / static_cast<double>(latest - earliest);
    }
    return survey;
}

Survey Survey::read(const Value& value) {
    Survey survey{.file_bytes = value.at("file_bytes").as_integer<std::uint64_t>(),
                  .whole_bytes = value.at("whole_bytes").as_integer<std::uint64_t>(),
                  .largest_packet = value.at("largest_packet").as_integer<std::uint32_t>(),
                  .bytes_per_tick = value.at("bytes_per_tick").as_number()};
    for (const auto& source : value.at("sources").as_list()) {
        const auto number = [&](std::size_t at) { return source.as_list().at(at).as_integer<std::uint64_t>(); };
        survey.sources[static_cast<SourceId>(number(0))] = {{number(1), number(2)}, number(3)};
    }
    return survey;
}

Value Survey::write() const {
    Value list = Value::list();
    for (const auto& [id, extent] : sources) {
        list.push(Value::list({id, extent.first.offset, extent.first.index, extent.last_offset}));
    }
    return Value::object({{"sources", std::move(list)},
                          {"file_bytes", file_bytes},
                          {"whole_bytes", whole_bytes},
                          {"largest_packet", largest_packet},
                          {"bytes_per_tick", bytes_per_tick}});
}

}  // namespace daqling
