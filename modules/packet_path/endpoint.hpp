#pragma once

#include <netinet/in.h>

#include <array>
#include <cstdint>
#include <map>
#include <span>
#include <string>

#include "daqling_core/module/setting_types.hpp"

namespace daqling {

/// An IP address. IPv4 is kept as IPv6 maps it: ::ffff:a.b.c.d.
struct IpAddress {
    std::array<std::uint8_t, 16> bytes{};

    /// From 4 or 16 bytes in network order.
    static IpAddress of(std::span<const std::byte> address);
    static IpAddress read(const Value& value);
    [[nodiscard]] Value write() const { return text(); }
    [[nodiscard]] std::string text() const;

    [[nodiscard]] bool is_v4() const;
    [[nodiscard]] bool is_multicast() const { return is_v4() ? bytes[12] >> 4U == 0xE : bytes[0] == 0xFF; }
    /// Its last 32 bits: all of an IPv4 address.
    [[nodiscard]] std::uint32_t number() const;

    auto operator<=>(const IpAddress&) const = default;
};

struct Endpoint {
    IpAddress address;
    std::uint16_t port = 0;

    auto operator<=>(const Endpoint&) const = default;
};

/// `sockaddr_in6` is large enough to hold either family.
sockaddr_in6 to_socket_address(const Endpoint& endpoint);
Endpoint to_endpoint(const sockaddr_in6& address);

/// Source ids by sender, as {"10.0.0.1": 1, "10.0.0.2:6006": 2, "[fd00::3]:6006": 3}.
struct SenderMap {
    std::map<Endpoint, SourceId> ids;  ///< Port 0 stands for any.

    /// Of a sender that is not in the map, its address as a number.
    [[nodiscard]] SourceId id_of(const Endpoint& sender) const;

    static SenderMap read(const Value& value);
    [[nodiscard]] Value write() const;
};

/// One UDP port, or a list of them.
struct Ports {
    std::vector<std::uint16_t> numbers;  ///< In order, each once.

    static Ports read(const Value& value);
    [[nodiscard]] Value write() const { return Value::list_of(numbers); }
};

template <>
struct SettingType<IpAddress> : SelfDescribing<IpAddress> {
    static std::string name() { return "IP address"; }
};

template <>
struct SettingType<SenderMap> : SelfDescribing<SenderMap> {
    static std::string name() { return "ids by address"; }
};

template <>
struct SettingType<Ports> : SelfDescribing<Ports> {
    static std::string name() { return "port or list"; }
};

}  // namespace daqling
