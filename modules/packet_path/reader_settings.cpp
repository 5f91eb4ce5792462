#include "modules/packet_path/reader_settings.hpp"

namespace daqling {

void ReaderSettings::plan_fragments(Planner& planner, bool live, std::uint32_t largest) const {
    if (format.fixed_size > largest) {
        planner.refuse("format", R"(has a "format" whose "size" is more than a datagram can hold, {} bytes)", largest);
    }
    if (!senders.ids.empty() && !format.source_is_sender) {
        planner.refuse("senders", R"(has "senders", but the "source" of its "format" is not "sender")");
    }
    SourceGroup group{format, sources.ids};
    for (auto& id : group.sources) {
        if (__builtin_add_overflow(id, source_offset, &id)) {
            planner.refuse("source_offset", R"(has a "source_offset" that takes an id past 32 bits)");
        }
    }
    if (!group.sources.empty()) {
        group.expected = group.sources;
    }
    Stream stream{.clock_hz = format.timestamp.empty() ? 1e9 : format.clock_hz,
                  .groups = {std::move(group)},
                  .live = live,
                  .learns_sources = true,
                  .max_payload = format.fixed_size.value_or(largest)};
    if (format.span > 0) {
        const auto count = std::max<std::size_t>(1, sources.ids.size());
        stream.volume.bytes_per_tick = static_cast<double>(count * record_stride(stream.max_payload)) / format.span;
    }
    planner.set_output(std::move(stream));
    if (live) {
        planner.set_listening();
    }
}

}  // namespace daqling
