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

// These fill in their caller's packet. One that is copied right after it was written makes the processor wait.

void find_data(Bytes bytes, std::size_t beyond, std::size_t header, std::size_t length, IpPacket& packet) {
    packet.cut = length > bytes.size() + beyond;
    packet.data = bytes.first(std::min(length, bytes.size())).subspan(header);
    packet.beyond = std::min(beyond, length - std::min(length, bytes.size()));
}

bool parse_v4(Bytes bytes, std::size_t beyond, IpPacket& packet) {
    const std::size_t header = (byte_at(bytes, 0) & 0xFU) * 4;
    if (header < 20 || bytes.size() < header || byte_at(bytes, 9) != IPPROTO_UDP || word_at(bytes, 2) < header) {
        return false;
    }
    packet.from = IpAddress::of(bytes.subspan(12, 4));
    packet.to = IpAddress::of(bytes.subspan(16, 4));
    packet.id = word_at(bytes, 4);
    packet.offset = (word_at(bytes, 6) & 0x1FFFU) * 8;
    packet.more_fragments = (word_at(bytes, 6) & 0x2000U) != 0;
    packet.header_checksum_ok = adds_up(sum_of_words(bytes.first(header)));
    find_data(bytes, beyond, header, word_at(bytes, 2), packet);
    return true;
}

bool parse_v6(Bytes bytes, std::size_t beyond, IpPacket& packet) {
    constexpr std::size_t header = 40;
    if (bytes.size() < header) {
        return false;
    }
    packet.from = IpAddress::of(bytes.subspan(8, 16));
    packet.to = IpAddress::of(bytes.subspan(24, 16));
    find_data(bytes, beyond, header, header + word_at(bytes, 4), packet);
    for (std::uint32_t next = byte_at(bytes, 6); next != IPPROTO_UDP;) {
        const bool is_options = next == IPPROTO_HOPOPTS || next == IPPROTO_ROUTING || next == IPPROTO_DSTOPTS;
        if (packet.data.size() < 8 || packet.is_fragment() || (!is_options && next != IPPROTO_FRAGMENT)) {
            return false;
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
    return true;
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
    const Bytes bytes = strip_link(frame, link);
    const auto version = bytes.empty() ? 0 : byte_at(bytes, 0) >> 4U;
    std::optional<IpPacket> packet{std::in_place};
    if (!(version == 4 ? parse_v4(bytes, beyond, *packet) : version == 6 && parse_v6(bytes, beyond, *packet))) {
        packet.reset();
    }
    return packet;
}

std::optional<Datagram> parse_datagram(const IpPacket& packet) {
    std::optional<Datagram> parsed;
    if (packet.data.size() >= udp_header_bytes) {
        Datagram& datagram = parsed.emplace();
        const std::size_t length = word_at(packet.data, 4);
        datagram.from.address = packet.from;
        datagram.from.port = static_cast<std::uint16_t>(word_at(packet.data, 0));
        datagram.port = static_cast<std::uint16_t>(word_at(packet.data, 2));
        datagram.cut = packet.cut || length < udp_header_bytes || length > packet.data.size() + packet.beyond;
        if (!datagram.cut) {
            datagram.payload = packet.data.first(std::min(length, packet.data.size())).subspan(udp_header_bytes);
            datagram.size = length - udp_header_bytes;
        }
    }
    return parsed;
}

bool checksums_are_right(const IpPacket& packet) {
    const Bytes datagram = packet.data.first(word_at(packet.data, 4));
    // The prefix of a mapped IPv4 address is all ones, which adds nothing.
    const std::uint64_t pseudo_header =
        sum_of_words(bytes_of(packet.from)) + sum_of_words(bytes_of(packet.to)) + IPPROTO_UDP + datagram.size();
    return packet.header_checksum_ok && (word_at(datagram, 6) == 0 || adds_up(pseudo_header + sum_of_words(datagram)));
}

}  // namespace daqling
