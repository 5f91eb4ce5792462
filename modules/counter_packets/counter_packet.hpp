#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "daqling_core/record/record.hpp"

namespace daqling {

/// The start of a packet of the `counter` format.
struct CounterHeader {
    std::uint64_t counter_low = 0;
    std::uint64_t counter_high = 0;
    SourceId source = 0;
    std::uint32_t length = 0;
    Ticks nanoseconds = 0;
};
static_assert(sizeof(CounterHeader) == 32);

/// Behind the header come 64-bit words, the last cut to fit. Word i is (counter + source * 2^32 + 1) * A + i * B.
inline void write_counter_packet(std::span<std::byte> packet, SourceId source, std::uint64_t counter,
                                 Ticks nanoseconds) {
    constexpr std::uint64_t a = 0x9E3779B97F4A7C15;
    constexpr std::uint64_t b = 0x0101010101010101;
    // Word by word: a structure put together on the stack would have to wait there for the ring's memory.
    const auto put = [&](std::size_t at, std::uint64_t value) { std::memcpy(&packet[at], &value, sizeof value); };
    put(offsetof(CounterHeader, counter_low), counter);
    put(offsetof(CounterHeader, counter_high), 0);
    put(offsetof(CounterHeader, source), source | packet.size() << 32U);
    put(offsetof(CounterHeader, nanoseconds), nanoseconds);
    std::uint64_t word = (counter + (std::uint64_t{source} << 32U) + 1) * a;
    std::size_t offset = sizeof(CounterHeader);
    for (; offset + sizeof word <= packet.size(); offset += sizeof word, word += b) {
        put(offset, word);
    }
    std::memcpy(packet.data() + offset, &word, packet.size() - offset);
}

}  // namespace daqling
