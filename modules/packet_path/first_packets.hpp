#pragma once

#include <optional>
#include <unordered_set>
#include <vector>

#include "daqling_core/record/sequence_tracker.hpp"
#include "modules/packet_path/burst.hpp"

namespace daqling {

/// Keeps the packets of a run that begins just after a wrap of the clock, until it is known whether some source
/// begins before that wrap. Time cannot be negative, so all the others must then count from the turn before.
class FirstPackets {
public:
    struct Packet {
        PacketStamp stamp;
        std::vector<std::byte> bytes;
    };

    FirstPackets(std::size_t expected_sources, std::uint64_t clock_range, Ticks max_lag, std::uint64_t most_bytes)
        : expected_sources_{expected_sources},
          clock_range_{clock_range},
          near_{std::min(max_lag, clock_range / 4)},
          most_bytes_{most_bytes} {}

    void add(const PacketStamp& stamp, const Pieces& packet, bool is_expected) {
        packet.copy_to(packets_.emplace_back(Packet{stamp}).bytes);
        bytes_ += record_stride(packet.size);
        if (!is_expected) {
            return;
        }
        has_left_the_wrap_ = has_left_the_wrap_ || stamp.time > near_;
        if (heard_.insert(stamp.source).second && (!earliest_ || stamp.time >= clock_range_ - near_)) {
            earliest_ = stamp;
        }
    }

    [[nodiscard]] bool are_enough() const {
        return has_left_the_wrap_ || heard_.size() == expected_sources_ || bytes_ >= most_bytes_;
    }
    /// In the order in which they came.
    [[nodiscard]] const std::vector<Packet>& packets() const { return packets_; }
    /// One in the turn from which to count.
    [[nodiscard]] const std::optional<PacketStamp>& earliest() const { return earliest_; }

private:
    std::size_t expected_sources_;
    std::uint64_t clock_range_;
    Ticks near_;
    std::uint64_t most_bytes_;
    std::vector<Packet> packets_;
    std::uint64_t bytes_ = 0;
    std::unordered_set<SourceId> heard_;
    std::optional<PacketStamp> earliest_;
    bool has_left_the_wrap_ = false;
};

}  // namespace daqling
