#pragma once

#include "daqling_core/module/module.hpp"
#include "modules/packet_path/endpoint.hpp"

namespace daqling {

/// The longest UDP payload.
inline constexpr std::uint32_t max_datagram_bytes = 65527;

/// The settings of every packet reader. A reader's `Settings` derive from it.
struct ReaderSettings {
    PacketFormat format;
    SourceList sources;
    SourceId source_offset = 0;
    SenderMap senders;
    DataSpan max_lag{std::chrono::seconds{1}};
    std::uint32_t max_disorder = 32;
    bool sparse = false;

    template <typename Settings>
    static void describe(Description<Settings>& module) {
        module.setting("format", &ReaderSettings::format, "A preset's name, a JSON file or an object.").required();
        module.setting("sources", &ReaderSettings::sources,
                       "The ids to expect. One that is silent makes the run lossy. Without it, sources are learned as "
                       "they appear.");
        module.setting("source_offset", &ReaderSettings::source_offset, "Added to every id.");
        module.setting("senders", &ReaderSettings::senders,
                       R"(For a format whose source is "sender": such as {"10.0.0.1": 1, "10.0.0.2:6006": 2}.)");
        module
            .setting("max_lag", &ReaderSettings::max_lag,
                     "A source that sends nothing while the others go on for this long is silent.")
            .at_least(1);
        module
            .setting("max_disorder", &ReaderSettings::max_disorder,
                     "Wait for a missing packet until this many later ones of its source have come.")
            .at_most(1024);
        module.setting("sparse", &ReaderSettings::sparse,
                       R"(Its sources trigger themselves, so none is ever silent. A packet may come "max_lag" late.)");
    }

    /// Describes the reader's output. No packet is longer than `largest`.
    void plan_fragments(Planner& planner, bool live, std::uint32_t largest = max_datagram_bytes) const;
};

}  // namespace daqling
