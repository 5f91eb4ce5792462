#include "modules/packet_path/frames.hpp"

#include <netinet/in.h>

#include <algorithm>

namespace daqling {
namespace {

std::uint32_t byte_at(Bytes bytes, std::size_t at) { return std::to_integer<std::uint32_t>(bytes[at]); }
std::uint32_t word_at(Bytes bytes, std::size_t at) { return byte_at(bytes, at) << 8U | byte_at(bytes, at + 1); }

/// Congruent to the sum of the 16-bit words, modulo 0xFFFF.
std::uint64_t sum_of_words(Bytes bytes) {
    std::uint64_t swapped = 0;
    std::size_t at = 0;
    for (std::uint32_t words = 0; at + sizeof words <= bytes.size(); at += sizeof words) {
        std::memcpy(&words, &bytes[at], sizeof words);
        swapped += words;
    }
    for (; at < bytes.size(); ++at) {
        swapped += byte_at(bytes, at) << 8 * (at % 2);
    }
    return swapped << 8U;  // In that arithmetic, this swaps the bytes of every word back.
}

/// In ones' complement, the words of something with a right checksum add up to all ones.
bool adds_up(std::uint64_t sum) { return sum % 0xFFFF == 0; }

std::optional<IpPacket> parse_v4(Bytes bytes, std::size_t beyond) {
    const std::size_t header = (byte_at(bytes, 0) & 0xFU) * 4;
    if (header < 20 || bytes.size() < header || byte_at(bytes, 9) != IPPROTO_UDP || word_at(bytes, 2) < header) {
        return std::nullopt;
    }
    const std::size_t length = word_at(bytes, 2);
    return IpPacket{.from = IpAddress::of(bytes.subspan(12, 4)),
                    .to = IpAddress::of(bytes.subspan(16, 4)),
                    .id = word_at(bytes, 4),
                    .offset = (word_at(bytes, 6) & 0x1FFFU) * 8,
                    .more_fragments = (word_at(bytes, 6) & 0x2000U) != 0,
                    .cut = length > bytes.size() + beyond,
                    .header_checksum_ok = adds_up(sum_of_words(bytes.first(header))),
                    .data = bytes.first(std::min(length, bytes.size())).subspan(header),
                    .beyond = std::min(beyond, length - std::min(length, bytes.size()))};
}

std::optional<IpPacket> parse_v6(Bytes bytes, std::size_t beyond) {
    constexpr std::size_t header = 40;
    if (bytes.size() < header) {
        return std::nullopt;
    }
    const std::size_t length = header + word_at(bytes, 4);
    IpPacket packet{.from = IpAddress::of(bytes.subspan(8, 16)),
                    .to = IpAddress::of(bytes.subspan(24, 16)),
                    .cut = length > bytes.size() + beyond,
                    .data = bytes.first(std::min(length, bytes.size())).subspan(header),
                    .beyond = std::min(beyond, length - std::min(length, bytes.size()))};
    for (std::uint32_t next = byte_at(bytes, 6); next != IPPROTO_UDP;) {
        const bool is_options = next == IPPROTO_HOPOPTS || next == IPPROTO_ROUTING || next == IPPROTO_DSTOPTS;
        if (packet.data.size() < 8 || packet.is_fragment() || (!is_options && next != IPPROTO_FRAGMENT)) {
            return std::nullopt;
        }
        if (!is_options) {
            packet.offset = word_at(packet.data, 2) & 0xFFF8U;
            packet.more_fragments = (word_at(packet.data, 2) & 1U) != 0;
            packet.id = word_at(packet.data, 4) << 16U | word_at(packet.data, 6);
        }
        next = byte_at(packet.data, 0);
        const std::size_t extension = is_options ? 8 * (byte_at(packet.data, 1) + 1) : 8;
        packet.data = packet.data.subspan(std::min(extension, packet.data.size()));
    }
    return packet;
}

/// What follows the link's header, if that is IP.
Bytes strip_link(Bytes frame, LinkLayer link) {
    if (link == LinkLayer::raw_ip) {
        return frame;
    }
    constexpr std::array<std::pair<std::size_t, std::size_t>, 3> type_and_end{{{12, 14}, {14, 16}, {0, 20}}};
    auto [type_at, end] = type_and_end.at(static_cast<std::size_t>(link));
    for (; end < frame.size(); type_at = end + 2, end += 4) {
        const auto type = word_at(frame, type_at);
        if (type == 0x0800 || type == 0x86DD) {
            return frame.subspan(end);
        }
        if (type != 0x8100 && type != 0x88A8 && type != 0x9100) {  // The kinds of VLAN tag.
            break;
        }
    }
    return {};
}

}  // namespace

std::optional<IpPacket> parse_frame(Bytes frame, LinkLayer link, std::size_t beyond) {
    const Bytes packet = strip_link(frame, link);
    const auto version = packet.empty() ? 0 : byte_at(packet, 0) >> 4U;
    if (version == 4) {
        return parse_v4(packet, beyond);
    }
    return version == 6 ? parse_v6(packet, beyond) : std::nullopt;
}

std::optional<Datagram> parse_datagram(const IpPacket& packet) {
    if (packet.data.size() < udp_header_bytes) {
        return std::nullopt;
    }
    const std::size_t length = word_at(packet.data, 4);
    Datagram datagram{.from = {packet.from, static_cast<std::uint16_t>(word_at(packet.data, 0))},
                      .port = static_cast<std::uint16_t>(word_at(packet.data, 2)),
                      .cut = packet.cut || length < udp_header_bytes || length > packet.data.size() + packet.beyond};
    if (!datagram.cut) {
        datagram.payload = packet.data.first(std::min(length, packet.data.size())).subspan(udp_header_bytes);
        datagram.size = length - udp_header_bytes;
    }
    return datagram;
}

bool checksums_are_right(const IpPacket& packet) {
    const Bytes datagram = packet.data.first(word_at(packet.data, 4));
    // The prefix of a mapped IPv4 address is all ones, which adds nothing.
    const std::uint64_t pseudo_header =
        sum_of_words(bytes_of(packet.from)) + sum_of_words(bytes_of(packet.to)) + IPPROTO_UDP + datagram.size();
    return packet.header_checksum_ok && (word_at(datagram, 6) == 0 || adds_up(pseudo_header + sum_of_words(datagram)));
}

}  // namespace daqling
