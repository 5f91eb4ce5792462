#pragma once

#include <optional>
#include <span>

#include "modules/packet_path/burst.hpp"

// From a link's frame to a UDP payload. No input, however short or wrong, is read out of bounds.

namespace daqling {

inline constexpr std::size_t udp_header_bytes = 8;
/// Ethernet pads what is shorter.
inline constexpr std::size_t shortest_frame = 60;

enum class LinkLayer : std::uint8_t { ethernet, linux_cooked, linux_cooked_2, raw_ip };

/// What an IP packet that carries UDP says: all of a datagram, or a fragment of one.
struct IpPacket {
    IpAddress from;
    IpAddress to;
    std::uint32_t id = 0;
    std::uint32_t offset = 0;  ///< Of `data` in the datagram.
    bool more_fragments = false;
    bool cut = false;  ///< The frame is shorter than the packet says.
    bool header_checksum_ok = true;
    std::span<const std::byte> data;  ///< Without the link's padding.
    std::size_t beyond = 0;           ///< How many more bytes of data lie in the frame's further pieces.

    [[nodiscard]] bool is_fragment() const { return more_fragments || offset > 0; }
};

/// Passes over VLAN tags, IPv4 options and IPv6 extension headers. Empty for anything but UDP over IP.
/// `frame` may be the first piece of one that has `beyond` more bytes.
std::optional<IpPacket> parse_frame(Bytes frame, LinkLayer link, std::size_t beyond = 0);

struct Datagram {
    Endpoint from;
    std::uint16_t port = 0;
    bool cut = false;  ///< There is less than its header says, or that cannot be right.
    Bytes payload;     ///< As far as it is in the first piece.
    std::size_t size = 0;
};

/// Empty if `packet` is too short for a UDP header.
std::optional<Datagram> parse_datagram(const IpPacket& packet);

/// For a packet in one piece whose datagram is not cut. A datagram may have no checksum, and then passes.
bool checksums_are_right(const IpPacket& packet);

}  // namespace daqling
