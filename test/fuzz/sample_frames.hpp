#pragma once

#include "modules/packet_path/arp.hpp"
#include "test/fuzz/tape.hpp"

namespace daqling::fuzz {

inline std::string words(std::initializer_list<std::size_t> values) {
    std::string bytes;
    for (const auto value : values) {
        bytes += {static_cast<char>(value >> 8U), static_cast<char>(value)};
    }
    return bytes;
}

/// Ethernet frames of each kind that is parsed. The datagrams go to port 6006, and have 16 bytes.
inline std::vector<std::string> sample_frames() {
    const std::string macs(12, '\2');
    const std::string udp = words({1, 6006, 24, 0}) + std::string(16, '\1');
    const auto v4 = [](std::size_t protocol, std::size_t fragment, const std::string& data) {
        const std::size_t length = 20 + data.size();
        const std::size_t sum = 0x4500 + length + fragment + 0x4000 + protocol + 2 * 0x0A00 + 3;
        return words({0x0800, 0x4500, length, 0, fragment, 0x4000 + protocol, ~sum, 0x0A00, 1, 0x0A00, 2}) + data;
    };
    const auto v6 = [](std::size_t next, const std::string& data) {
        return words({0x86DD, 0x6000, 0, data.size(), next << 8U}) + std::string(32, '\3') + data;
    };
    return {macs + v4(IPPROTO_UDP, 0, udp),
            macs + words({0x8100, 5}) + v4(IPPROTO_UDP, 0x2000, udp.substr(0, 16)),
            macs + v4(IPPROTO_UDP, 2, udp.substr(16)),
            macs + v4(IPPROTO_TCP, 0, words({1, 2, 0, 0, 0, 0, 0x5010, 0, 0, 0})),
            macs + v4(IPPROTO_ICMP, 0, words({0x0800, 0, 0, 0})),
            macs + v6(IPPROTO_HOPOPTS, words({IPPROTO_UDP << 8U, 0, 0, 0}) + udp),
            macs + v6(IPPROTO_FRAGMENT, words({IPPROTO_UDP << 8U, 1, 0, 7}) + udp),
            as_text(Arp{}.frame())};
}

}  // namespace daqling::fuzz
