#pragma once

#include <atomic>
#include <mutex>

#include "daqling_core/module/in_line_link.hpp"
#include "modules/tpg/channel_tally.hpp"

namespace daqling {

class SourceSearch;

/// What one thread has found, until it is written.
struct Findings {
    /// The hits that one packet, or a hole, has ended.
    struct Batch {
        SourceSearch* source;
        std::uint64_t sequence;
        Ticks earliest;
        std::size_t end;  ///< In `hits`.
    };

    std::vector<Hit> hits;
    std::vector<Batch> batches;
    std::uint64_t duplicates = 0;
    std::uint64_t late = 0;
    std::uint64_t malformed = 0;
    std::uint64_t unmapped = 0;
};

/// The search in one source's packets. Any thread may call it: in line, a source may move from one worker to another.
class alignas(128) SourceSearch {
public:
    SourceSearch(SourceId id, const wib::Layout& layout, const HitSettings& settings,
                 std::vector<ChannelSettings> channels)
        : id_{id},
          layout_{layout},
          channels_{std::move(channels)},
          finder_{settings, layout, channels_, id},
          tally_{layout} {}

    [[nodiscard]] SourceId id() const { return id_; }
    [[nodiscard]] std::span<const ChannelSettings> channels() const { return channels_; }

    /// `next` is where the caller's next packet is likely to lie.
    void take(const Packet& packet, const std::byte* next, Findings& findings);
    /// Cuts its open hits short if its next packet should have begun before `time`.
    void end_before(Ticks time, Findings& findings);
    /// To be called for each of its batches.
    void note_written();
    /// No hit of the packets so far that has yet to be written begins before this.
    [[nodiscard]] Ticks holds_from() const { return holds_from_.load(std::memory_order_acquire); }
    /// Empty until it has pedestals.
    [[nodiscard]] std::optional<ChannelTally::Totals> totals();

private:
    /// Makes a batch of the hits that are in none.
    void conclude(Findings& findings);
    void update_hold();

    SourceId id_;
    const wib::Layout& layout_;
    std::vector<ChannelSettings> channels_;
    std::atomic<Ticks> holds_from_ = end_of_time;

    alignas(64) std::mutex mutex_;
    std::uint64_t next_sequence_ = 0;
    Ticks next_time_ = 0;
    std::size_t unwritten_batches_ = 0;
    Ticks earliest_unwritten_ = end_of_time;
    HitFinder finder_;
    ChannelTally tally_;
};

}  // namespace daqling
