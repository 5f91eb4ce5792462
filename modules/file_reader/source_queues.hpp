#pragma once

#include <deque>
#include <unordered_map>
#include <vector>

#include "daqling_core/module/counter.hpp"
#include "modules/file_reader/survey.hpp"

namespace daqling {

/// Sorts a file's packets into a short queue for each source, wherever in the file they lie, and judges them.
///
/// A scan for one source also fills the queues of the others that it passes. So a file of interleaved sources is read
/// once, and one joined from several is read once in each part. Sources are known by their rank in the survey.
class SourceQueues {
public:
    struct Packet {
        std::uint64_t offset = 0;
        std::uint32_t size = 0;
        Placement placement;
    };

    SourceQueues(Packets& file, const Survey& survey, Ticks max_lag, Counter malformed);

    /// The source's next packet; null when it has no more.
    const Packet* front(std::size_t source);
    void pop(std::size_t source) { queues_[source].packets.pop_front(); }
    /// The earliest time among the source's next few packets, leaving out corrupt ones. Call `front` first.
    [[nodiscard]] Ticks earliest_ahead(std::size_t source) const;
    /// Whether one of those few packets fills a gap before `sequence`. Call `front` first.
    [[nodiscard]] bool fills_gap_before(std::size_t source, std::uint64_t sequence) const;

private:
    struct Queue {
        SequenceTracker tracker;
        FilePosition next;  ///< All its packets before this have been queued.
        std::uint64_t last_offset = 0;
        Ticks time_shift = 0;
        std::uint64_t sequence_shift = 0;  ///< Makes the sequence go on behind stretches that were not recorded.
        std::uint64_t judged = 0;
        std::uint64_t overflowed_in = 0;  ///< The scan that had to leave one of its packets for later.
        LocatedPacket suspect;
        std::deque<Packet> packets;

        [[nodiscard]] bool exhausted() const { return next.offset > last_offset; }
    };

    void scan(Queue& wanted);
    void judge(Queue& queue, const LocatedPacket& packet);
    Placement resume(Queue& queue, const LocatedPacket& packet, std::uint64_t lost);
    static void append(Queue& queue, const LocatedPacket& packet, Placement placement);
    static void flag_mistimed(Queue& queue, std::size_t places_back);

    Packets& file_;
    Ticks max_lag_;
    Counter malformed_;
    std::vector<Queue> queues_;
    std::unordered_map<SourceId, Queue*> by_id_;
    std::size_t capacity_;
    std::uint64_t scans_ = 0;
};

}  // namespace daqling
