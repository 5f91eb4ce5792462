#pragma once

#include "modules/packet_path/arp.hpp"

namespace daqling {

/// Writes UDP datagrams as Ethernet frames of IPv4, in fragments where the MTU needs it. They have no UDP checksum.
struct FrameWriter {
    MacAddress from_mac;
    MacAddress to_mac;
    Endpoint from;
    Endpoint to;
    std::size_t mtu = 1500;

    [[nodiscard]] std::size_t frames_for(Bytes payload) const;
    /// Writes one of its frames into room for the MTU and 14 bytes, and returns the frame's length.
    std::size_t write(Bytes payload, std::size_t index, std::uint16_t id, std::byte* into) const;
};

}  // namespace daqling
