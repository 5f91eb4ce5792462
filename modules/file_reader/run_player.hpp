#pragma once

#include <map>

#include "daqling_core/module/module.hpp"
#include "modules/file_reader/event_unpacker.hpp"
#include "modules/file_reader/play_settings.hpp"
#include "modules/file_reader/recorded_stream.hpp"

namespace daqling {

/// Replays what a run has recorded of one module, markers included.
class RunPlayer : public Source {
public:
    /// Reads the whole stream once.
    static void plan(const PlaySettings& settings, Planner& planner);

    RunPlayer(const PlaySettings& settings, Context& context);

    Progress generate(Output& output) override;
    void finish(Output& output) override;

private:
    struct Feed {
        SourceCounters account;
        bool ended = false;
        Ticks end = 0;
        std::uint64_t pauses = 0;
        std::uint64_t sequence_shift = 0;
        /// The lowest and the highest sequence of this pass, as recorded.
        std::optional<std::pair<std::uint64_t, std::uint64_t>> range;
    };

    void begin_pass();
    void play(const Record& record, Output& output);
    void account_for(Header& header, Feed& feed);
    void move_payload(Kind kind, std::span<std::byte> payload) const;
    Feed& feed_of(SourceId source);
    void name_damage(const Damage& damage);

    Context& context_;
    PlaySettings settings_;
    Content content_;
    Catalog catalog_;
    Counter damaged_;
    std::unique_ptr<RecordedStream> stream_;
    std::unique_ptr<EventUnpacker> unpacker_;
    std::map<SourceId, Feed> feeds_;
    std::uint64_t passes_ = 0;
    Ticks pass_end_ = 0;  ///< Where the next pass begins.
    Ticks time_shift_ = 0;
    std::uint64_t number_shift_ = 0;
};

}  // namespace daqling
