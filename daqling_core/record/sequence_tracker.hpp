#pragma once

#include <bitset>
#include <cstdint>
#include <optional>

#include "daqling_core/record/packet_format.hpp"

namespace daqling {

/// The shortest way from one value of a wrapping counter to another. Exactly half way round counts as backward.
std::int64_t shortest_way(std::uint64_t from, std::uint64_t to, std::uint64_t range);

/// Where a packet belongs in its source's stream, with counter and time widened to 64 bits.
struct Placement {
    std::uint64_t sequence = 0;
    Ticks timestamp = 0;
    std::int64_t lost = 0;  ///< What it adds to the count of lost packets: -1 if it fills a gap.
    std::uint16_t flags = 0;
    bool time_went_back = false;  ///< With this packet, a backward jump in time is confirmed.
    /// If not 0, it shows that the timestamp was corrupt this many packets before it, leaving out those out of order.
    std::uint8_t mistimed_before = 0;
};

/// Follows the counter and the time of one source, and tells loss from disorder, corruption and reset.
///
/// A packet that jumps further than can be believed at once is a *suspect*: the caller keeps it aside, and the next
/// packet decides. A suspect that is left at the end is malformed.
class SequenceTracker {
public:
    struct Verdict {
        bool suspect_malformed = false;    ///< Drop the packet that was kept aside.
        std::optional<Placement> suspect;  ///< Deliver the packet that was kept aside, before this one.
        std::optional<Placement> packet;   ///< Empty if this packet is the new suspect.
    };

    /// The newest packet: its widened sequence and time, and its counter as it came.
    struct Bookmark {
        std::uint64_t sequence = 0;
        std::uint64_t counter = 0;
        Ticks time = 0;
    };

    explicit SequenceTracker(const PacketFormat& format);

    /// Before the first packet: has its time put in the turn of the clock that is nearest to `time`.
    void begin_near(Ticks time) { newest_time_ = time; }
    /// Before the first packet: goes on from where another tracker was. What lies between is lost.
    void resume(const Bookmark& bookmark);
    Verdict judge(const PacketStamp& stamp);
    /// In place of `judge`, for stamps that cannot be corrupt. None is a suspect.
    Placement believe(const PacketStamp& stamp);

    [[nodiscard]] Bookmark bookmark() const { return {newest_sequence_, newest_ ? newest_->counter : 0, newest_time_}; }

    [[nodiscard]] bool has_suspect() const { return suspect_.has_value(); }
    /// The latest time that two packets in a row have reached, which one corrupt timestamp cannot have moved.
    [[nodiscard]] std::optional<Ticks> settled_time() const { return settled_time_; }
    /// For the end of a source without a span: whether its last time leaps by more than `least`, and by far more than
    /// any before it. No packet can confirm that any more.
    [[nodiscard]] bool ends_with_wild_time(Ticks least) const;

private:
    static constexpr std::int64_t max_believed_step = 1024;
    static constexpr std::size_t remembered = 2 * max_believed_step;

    /// The distance in packets; empty if counter and time disagree about it.
    [[nodiscard]] std::optional<std::int64_t> step_between(const PacketStamp& from, const PacketStamp& to) const;
    [[nodiscard]] bool believable(std::optional<std::int64_t> step) const;
    [[nodiscard]] Ticks widen(std::uint64_t time) const;
    Placement begin(const PacketStamp& stamp);
    Placement jump(const PacketStamp& stamp);
    Placement advance(const PacketStamp& stamp, std::int64_t step);
    Placement look_back(const PacketStamp& stamp, std::uint64_t distance);
    void check_time(Placement& placement, bool confirmed);

    bool has_counter_;
    std::uint64_t counter_range_;
    std::uint64_t counter_step_;
    std::uint64_t time_range_;
    std::uint32_t span_;
    std::int64_t believed_step_ = max_believed_step;

    std::optional<PacketStamp> newest_;
    std::optional<PacketStamp> suspect_;
    std::uint64_t first_sequence_ = 0;
    std::uint64_t newest_sequence_ = 0;
    Ticks newest_time_ = 0;
    std::optional<Ticks> settled_time_;
    std::optional<Ticks> doubted_first_time_;
    Ticks longest_settled_step_ = 0;
    std::bitset<remembered> seen_;
};

}  // namespace daqling
