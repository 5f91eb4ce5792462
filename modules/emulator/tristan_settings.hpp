#pragma once

#include "daqling_core/module/module.hpp"
#include "modules/tristan_packets/tile_synthesizer.hpp"

namespace daqling {

inline bool is_tristan(const PacketFormat& format) { return format.name == "tristan"; }

/// The emulator's settings for TRISTAN's packets.
struct TristanSettings {
    std::optional<std::string> mode;
    std::uint32_t classes = 4;

    template <typename Settings>
    static void describe(Description<Settings>& module) {
        module.setting("mode", &TristanSettings::mode, R"(For tristan: what a packet holds. Without it, "list".)")
            .one_of({"waveform", "list_wave", "list", "histogram"});
        module.setting("classes", &TristanSettings::classes, "For tristan: how many classes the events fall into.")
            .at_least(1)
            .at_most(8);
    }

    void check_tristan(const PacketFormat& format, std::optional<Size> size, const SourceList& sources, SourceId offset,
                       const Planner& planner) const {
        if (!is_tristan(format)) {
            if (mode) {
                planner.refuse("mode", R"(has a "mode", which only the format "tristan" has)");
            }
            return;
        }
        if (!tristan::fits(format, tristan::mode_named(mode.value_or("list")))) {
            planner.refuse("format",
                           R"(cannot make this "format" in the mode "{}". It can differ from the preset )"
                           R"("tristan" in its "byte_order", and in having the id as its "sequence", with )"
                           R"(a "sequence_step" of {} in the list and histogram modes, and else 1)",
                           mode.value_or("list"), tristan::events_per_packet);
        }
        if (size && size->bytes != tristan::packet_bytes) {
            planner.refuse("size", R"(cannot change the "size" of tristan packets, which is {})",
                           tristan::packet_bytes);
        }
        if (!sources.ids.empty() && std::uint64_t{sources.ids.back()} + offset >= tristan::most_tiles) {
            planner.refuse("sources", "cannot make tristan packets for source {}: an id is a tile's number, below {}",
                           std::uint64_t{sources.ids.back()} + offset, tristan::most_tiles);
        }
    }

    [[nodiscard]] tristan::TileSynthesizer::Settings for_synthesizer(const PacketFormat& format, std::uint64_t seed,
                                                                     double noise) const {
        return {tristan::mode_named(mode.value_or("list")), seed, classes, noise, format.big_endian};
    }
};

}  // namespace daqling
