#include "modules/switch_fabric/ip_frame.hpp"

#include <algorithm>

namespace daqling {
namespace {

constexpr std::size_t shortest_ip_header = 20;
constexpr std::size_t shortest_tcp_header = 20;
constexpr std::size_t icmp_header_bytes = 8;
constexpr std::size_t time_to_live_at = 8;
constexpr std::size_t ip_checksum_at = 10;
constexpr std::size_t sender_at = 12;
constexpr std::size_t receiver_at = 16;

std::uint8_t byte_at(Bytes bytes, std::size_t at) { return std::to_integer<std::uint8_t>(bytes[at]); }

std::uint16_t word_at(Bytes bytes, std::size_t at) {
    return static_cast<std::uint16_t>(byte_at(bytes, at) << 8U | byte_at(bytes, at + 1));
}

Ipv4 address_at(Bytes bytes, std::size_t at) { return Ipv4{word_at(bytes, at)} << 16U | word_at(bytes, at + 2); }

std::uint16_t fold(std::uint32_t sum) {
    sum = (sum & 0xFFFFU) + (sum >> 16U);
    return static_cast<std::uint16_t>(sum + (sum >> 16U));
}

/// Changes the first byte of a word, and the checksum that covers it, as in RFC 1624.
void change_high_byte(std::span<std::byte> header, std::size_t at, std::uint8_t value, std::size_t checksum_at) {
    const std::uint32_t without = (word_at(header, checksum_at) ^ 0xFFFFU) + (word_at(header, at) ^ 0xFFFFU);
    header[at] = std::byte{value};
    const std::uint32_t checksum = fold(without + word_at(header, at)) ^ 0xFFFFU;
    header[checksum_at] = static_cast<std::byte>(checksum >> 8U);
    header[checksum_at + 1] = static_cast<std::byte>(checksum & 0xFFU);
}

bool checksum_is_right(Bytes header) {
    std::uint32_t sum = 0;
    for (std::size_t at = 0; at < header.size(); at += 2) {
        sum += word_at(header, at);
    }
    return fold(sum) == 0xFFFF;
}

/// Returns whether the header of TCP or UDP is whole.
bool read_transport(Bytes segment, Heading& heading) {
    std::size_t header = udp_header_bytes;
    if (heading.protocol == IPPROTO_TCP) {
        header = segment.size() < shortest_tcp_header ? 0 : (byte_at(segment, 12) >> 4U) * 4U;
        if (header < shortest_tcp_header) {
            return false;
        }
        constexpr unsigned fin_syn_rst = 0x07;
        heading.is_acknowledgement = header == segment.size() && (byte_at(segment, 13) & fin_syn_rst) == 0;
    }
    if (header > segment.size()) {
        return false;
    }
    heading.from_port = word_at(segment, 0);
    heading.to_port = word_at(segment, 2);
    heading.payload_bytes = static_cast<std::uint16_t>(segment.size() - header);
    return true;
}

}  // namespace

bool carries_ipv4(Bytes frame) { return frame.size() >= ethernet_header_bytes && word_at(frame, 12) == 0x0800; }

bool is_addressed_to(Bytes frame, const MacAddress& mac) {
    return frame.size() >= sizeof mac && std::memcmp(frame.data(), &mac, sizeof mac) == 0;
}

std::optional<Heading> read_heading(Bytes frame) {
    const Bytes packet = frame.subspan(ethernet_header_bytes);
    if (packet.size() < shortest_ip_header || byte_at(packet, 0) >> 4U != 4) {
        return std::nullopt;
    }
    Heading heading{.from = address_at(packet, sender_at),
                    .to = address_at(packet, receiver_at),
                    .protocol = byte_at(packet, 9),
                    .time_to_live = byte_at(packet, time_to_live_at),
                    .header_bytes = static_cast<std::uint16_t>((byte_at(packet, 0) & 0xFU) * 4),
                    .packet_bytes = word_at(packet, 2),
                    .is_fragment = (word_at(packet, 6) & 0x3FFFU) != 0};
    if (heading.header_bytes < shortest_ip_header || heading.header_bytes > heading.packet_bytes ||
        heading.packet_bytes > packet.size() || !checksum_is_right(packet.first(heading.header_bytes))) {
        return std::nullopt;
    }
    const Bytes segment = packet.first(heading.packet_bytes).subspan(heading.header_bytes);
    heading.payload_bytes = static_cast<std::uint16_t>(segment.size());
    const bool has_ports = !heading.is_fragment && (heading.protocol == IPPROTO_TCP || heading.protocol == IPPROTO_UDP);
    return !has_ports || read_transport(segment, heading) ? std::optional{heading} : std::nullopt;
}

void set_macs(std::span<std::byte> frame, const MacAddress& from, const MacAddress& to) {
    std::memcpy(frame.data(), &to, sizeof to);
    std::memcpy(frame.data() + sizeof to, &from, sizeof from);
}

void set_time_to_live(std::span<std::byte> frame, std::uint8_t time_to_live) {
    change_high_byte(frame.subspan(ethernet_header_bytes), time_to_live_at, time_to_live, ip_checksum_at);
}

bool answer_ping(std::span<std::byte> frame, Heading& heading) {
    constexpr std::uint8_t echo_request = 8;
    constexpr std::uint8_t echo_reply = 0;
    const auto packet = frame.subspan(ethernet_header_bytes);
    const auto message = packet.subspan(heading.header_bytes);
    if (heading.protocol != IPPROTO_ICMP || heading.is_fragment || heading.payload_bytes < icmp_header_bytes ||
        byte_at(message, 0) != echo_request) {
        return false;
    }
    change_high_byte(message, 0, echo_reply, 2);
    std::ranges::swap_ranges(packet.subspan(sender_at, sizeof(Ipv4)), packet.subspan(receiver_at, sizeof(Ipv4)));
    std::swap(heading.from, heading.to);
    heading.time_to_live = 64;
    return true;
}

}  // namespace daqling
