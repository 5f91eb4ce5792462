#pragma once

#include <deque>
#include <unordered_map>
#include <vector>

#include "modules/packet_path/burst.hpp"
#include "modules/packet_path/errands.hpp"
#include "modules/packet_path/first_packets.hpp"
#include "modules/packet_path/reader_settings.hpp"

namespace daqling {

/// What every packet reader does with a packet: checks its length, reads it by the format, keeps its source's
/// accounts, and copies it into the ring or hands it to the modules in line. README.md says how it moves the watermark.
class PacketPath {
public:
    PacketPath(const ReaderSettings& settings, Context& context);

    /// `arrival`, in ns, is the packet's time if the format has none.
    void receive(Bytes packet, const Endpoint& sender, Ticks arrival) { take({{packet}, sender}, arrival, nullptr); }
    /// With `later`, it leaves the payloads to the caller, who must have begun a draft.
    void receive(Burst& burst, Ticks arrival, Errands* later = nullptr);
    /// For a packet that did not arrive whole.
    void count_malformed() { ++malformed_; }
    /// Brings the watermark up to date.
    void end_burst();
    /// For when nothing has come for a while: writes the packets that wait for their successor to confirm their time.
    /// Those that have no predecessor to be compared with are written only with `also_first`.
    void stop_doubting(bool also_first);
    void finish();

    /// Of all sources, less the malformed packets, which show as lost too.
    [[nodiscard]] std::uint64_t never_seen() const;

private:
    struct Gap {
        std::uint64_t end_sequence = 0;
        std::uint64_t missing = 0;
        Ticks since = 0;
    };

    struct Source {
        SourceId id;
        SourceCounters account;
        SequenceTracker tracker;
        bool expected = false;
        bool silent = false;
        bool was_silent = false;
        bool last_was_dropped = false;
        std::optional<Ticks> reached;  ///< It will send nothing earlier, other than to fill a gap.
        Ticks end = 0;                 ///< Of its latest packet.
        Ticks heard_at = 0;            ///< By `lag_clock_`.
        std::deque<Gap> gaps;
        std::vector<std::byte> suspect;
        /// A packet whose time the next one has yet to confirm.
        std::optional<Header> doubted;
        std::vector<std::byte> doubted_packet;
        Ticks end_before_doubt = 0;
        Ticks last_step = 0;
        std::size_t largest_packet = 0;  ///< Of one that is not expected.
    };

    struct Checkpoint {
        std::uint64_t bytes = 0;
        Ticks newest = 0;
    };

    /// Is called before writing anything but the packet in hand, which would overwrite those that wait in the ring.
    void make_way();
    void take(const Burst::Packet& packet, Ticks arrival, Errands* later);
    [[nodiscard]] bool has_right_length(const Pieces& packet) const;
    /// Null if it is one source too many.
    Source* find_or_learn(SourceId id, std::size_t packet_bytes);
    Source* learn(SourceId id);
    Source& add_source(SourceId id);
    void judge(Source& source, const PacketStamp& stamp, const Pieces& packet, Errands* later);
    void release_first_packets();
    /// Has a source count from the same turn of the clock as the others, given the time in its first packet.
    void line_up(Source& source, Ticks time);
    void deliver(Source& source, const Placement& placement, const Pieces& packet, Errands* later);
    [[nodiscard]] bool is_doubtful(const Source& source, const Header& header) const;
    void release_doubted(Source& source, bool mistimed);
    void write(Source& source, Header header, const Pieces& packet, Errands* later);
    [[nodiscard]] bool is_stray(const Source& source) const {
        return !source.expected && !settings_.sources.ids.empty();
    }
    void hand_in_line(const Header& header, const Pieces& packet, Errands* later);
    void note_drop();
    void note_overdue();
    void follow(Source& source, const Placement& placement, const Header& header);
    /// The time up to which the ring has no room left to wait for anything.
    Ticks overdue_time();
    /// The earliest that may still come from it, or `end_of_time` if it is not waited for.
    Ticks wait_for(Source& source, Ticks overdue);
    void declare_silent(Source& source, std::string_view why);
    [[nodiscard]] bool can_write(std::size_t bytes) const { return !output_.stream().live || output_.has_room(bytes); }
    /// Whether a module in line might make a live reader wait.
    [[nodiscard]] bool is_congested() const {
        return output_.stream().live && std::ranges::any_of(output_.in_line(), &InLineLink::is_congested);
    }

    ReaderSettings settings_;
    Context& context_;
    Output& output_;
    std::uint32_t header_bytes_;
    Ticks max_lag_;
    std::uint64_t clock_range_;  ///< 0 unless clocks are to be lined up.
    std::optional<FirstPackets> first_packets_;
    const Source* first_source_ = nullptr;
    Ticks first_time_ = 0;
    Errands at_once_;
    Errands* deferred_ = nullptr;  ///< Of the burst in hand.
    Burst* burst_in_room_ = nullptr;
    std::size_t packet_in_hand_ = 0;
    std::deque<Source> sources_;
    std::unordered_map<SourceId, Source*> by_id_;
    std::size_t bytes_of_learned_sources_ = 0;
    std::optional<Ticks> earliest_;
    Ticks newest_ = 0;
    Ticks last_arrival_ = 0;
    /// Data time, but a long pause of all sources counts for little, so that the first to return silences no other.
    Ticks lag_clock_ = 0;
    std::uint64_t bytes_written_ = 0;
    std::uint64_t bytes_at_last_burst_ = 0;
    std::deque<Checkpoint> checkpoints_;
    Ticks overdue_ = 0;
    bool was_overdue_ = false;
    Counter malformed_;
    Counter dropped_;
    Counter unlearned_;
};

}  // namespace daqling
