#pragma once

#include <cstdint>
#include <limits>

#include "daqling_core/record/record.hpp"

// The datagrams between a requester and a server, as they are on the wire. README.md has the rules.

namespace daqling {

/// The ids of the sources that it asks for follow it. Without any, it only says how far its node is.
struct FragmentRequest {
    static constexpr std::uint32_t magic_number = 0x31514552;  // "REQ1"
    static constexpr std::uint64_t nothing = std::numeric_limits<std::uint64_t>::max();
    /// So that it fits an Ethernet frame.
    static constexpr std::size_t most_sources = 256;

    std::uint32_t magic = magic_number;
    std::uint16_t node = 0;
    std::uint16_t nodes = 1;
    std::uint64_t sequence = 0;
    std::uint64_t needs_from = 0;  ///< The lowest sequence that its node may still ask for, or `nothing`.
};
static_assert(sizeof(FragmentRequest) == 24);

/// The fragment's payload follows it.
struct FragmentAnswer {
    static constexpr std::uint32_t magic_number = 0x31534E41;  // "ANS1"
    static constexpr std::uint32_t found = 0;
    /// To a request without sources.
    static constexpr std::uint32_t alive = 255;

    std::uint32_t magic = magic_number;
    std::uint32_t status = found;  ///< One of those two, or an `Absence`.
    Header header;
};
static_assert(sizeof(FragmentAnswer) == 40);

/// What is left of the longest UDP datagram.
inline constexpr std::uint32_t largest_requested_bytes = 65507 - sizeof(FragmentAnswer);

}  // namespace daqling
