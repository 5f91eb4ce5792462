#pragma once

#include <set>

#include "daqling_core/module/context.hpp"
#include "modules/packet_path/reassembler.hpp"

namespace daqling {

/// Finds a reader's packets in the frames of a link, without copying those that come whole.
class FrameDecoder {
public:
    struct Rules {
        std::optional<Ports> ports;  ///< Without them, it takes all.
        bool verify_checksums = false;
        std::size_t header_bytes = 0;  ///< Of the packets' format.
        LinkLayer link = LinkLayer::ethernet;
    };

    /// It adds what it finds to `burst`.
    FrameDecoder(Rules rules, Burst& burst);
    FrameDecoder(const FrameDecoder&) = delete;
    FrameDecoder& operator=(const FrameDecoder&) = delete;

    /// Returns whether it is UDP. IP fragments wait for each other by the clock of `now`.
    bool add(const Pieces& frame, Duration now);
    /// Gives up on the datagrams that lack a fragment.
    void finish() { reassembler_.finish(); }

    /// A few of the other ports to which datagrams have gone.
    [[nodiscard]] const std::set<std::uint16_t>& other_ports() const { return other_ports_; }

private:
    void take(const IpPacket& packet, std::span<const Bytes> rest);

    Rules rules_;
    Burst& burst_;
    Reassembler reassembler_;
    std::set<std::uint16_t> other_ports_;
};

/// The counters of a reader that gets frames.
class FrameCounters {
public:
    explicit FrameCounters(Context& context)
        : ignored_{context.counter("ignored")}, bad_checksum_{context.counter("bad_checksum")} {}

    void add(const Burst& burst) {
        ignored_ += burst.ignored;
        bad_checksum_ += burst.bad_checksum;
    }

private:
    Counter ignored_;
    Counter bad_checksum_;
};

}  // namespace daqling
