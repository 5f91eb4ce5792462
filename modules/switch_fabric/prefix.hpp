#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "modules/packet_path/endpoint.hpp"

namespace daqling {

/// An IPv4 address as a number.
using Ipv4 = std::uint32_t;

IpAddress to_address(Ipv4 number);
std::optional<Ipv4> parse_ipv4(const std::string& text);

/// An address and the length of its network, as in "10.0.1.1/24".
struct Prefix {
    Ipv4 address = 0;
    std::uint32_t length = 32;

    static std::optional<Prefix> parse(const std::string& text);
    [[nodiscard]] std::string text() const;

    [[nodiscard]] Ipv4 mask() const { return length == 0 ? 0 : ~Ipv4{0} << (32 - length); }
    [[nodiscard]] Ipv4 first() const { return address & mask(); }
    [[nodiscard]] Ipv4 last() const { return address | ~mask(); }
    [[nodiscard]] Prefix network() const { return {first(), length}; }
    [[nodiscard]] bool contains(Ipv4 other) const { return (other & mask()) == first(); }
    /// Whether that is in the network, and stands neither for all of it nor for its broadcasts.
    [[nodiscard]] bool has_host(Ipv4 other) const {
        return contains(other) && (length >= 31 || (other != first() && other != last()));
    }

    bool operator==(const Prefix&) const = default;
};

}  // namespace daqling
