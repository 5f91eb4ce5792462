#pragma once

#include <array>
#include <optional>
#include <vector>

#include "modules/packet_path/frames.hpp"

// For a card that the kernel does not speak for.

namespace daqling {

struct MacAddress {
    std::array<std::uint8_t, 6> bytes{};

    static constexpr MacAddress broadcast() { return {{0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF}}; }
    static MacAddress read(const Value& value);
    [[nodiscard]] Value write() const;
};

template <>
struct SettingType<MacAddress> : SelfDescribing<MacAddress> {
    static std::string name() { return "MAC address"; }
};

/// An ARP message for IPv4 over Ethernet.
struct Arp {
    bool is_reply = false;
    MacAddress from_mac;
    IpAddress from;
    MacAddress to_mac;  ///< Of a reply.
    IpAddress to;
    std::vector<std::byte> tags;  ///< The frame's VLAN tags, which a reply must have too.

    static std::optional<Arp> parse(Bytes frame);
    [[nodiscard]] std::vector<std::byte> frame() const;
    [[nodiscard]] Arp reply(const MacAddress& mac) const { return {true, mac, to, from_mac, from, tags}; }
};

}  // namespace daqling
