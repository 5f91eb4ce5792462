#pragma once

#include <span>

#include "modules/packet_path/arp.hpp"
#include "modules/switch_fabric/prefix.hpp"

// What a router reads and changes in an Ethernet frame. No frame, however short or wrong, is read out of bounds.

namespace daqling {

inline constexpr std::size_t ethernet_header_bytes = 14;

/// What a frame of IPv4 says of itself.
struct Heading {
    Ipv4 from = 0;
    Ipv4 to = 0;
    std::uint8_t protocol = 0;
    std::uint8_t time_to_live = 0;
    std::uint16_t header_bytes = 0;
    std::uint16_t packet_bytes = 0;
    /// Behind the header of TCP or UDP. Of a fragment or another protocol, behind that of IP.
    std::uint16_t payload_bytes = 0;
    /// 0 for a fragment or another protocol.
    std::uint16_t from_port = 0;
    std::uint16_t to_port = 0;
    bool is_fragment = false;
    /// TCP that only acknowledges. It has no place in its connection's sequence, so it may overtake.
    bool is_acknowledgement = false;
};

/// Whether it is untagged IPv4, sound or not.
bool carries_ipv4(Bytes frame);
bool is_addressed_to(Bytes frame, const MacAddress& mac);
/// For a frame that carries IPv4. Empty if it is cut, or its headers cannot be right.
std::optional<Heading> read_heading(Bytes frame);

// These are for a frame that has a heading.

void set_macs(std::span<std::byte> frame, const MacAddress& from, const MacAddress& to);
/// Mends the header's checksum too.
void set_time_to_live(std::span<std::byte> frame, std::uint8_t time_to_live);
/// Turns a ping into its answer, with its heading. Returns false for anything else.
bool answer_ping(std::span<std::byte> frame, Heading& heading);

}  // namespace daqling
