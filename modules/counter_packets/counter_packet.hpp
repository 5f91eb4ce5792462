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
    // Two words at a time: the fewer stores a cache line takes, the more lines can be on their way.
    using Words = std::uint64_t __attribute__((vector_size(16)));
    const std::uint64_t first = (counter + (std::uint64_t{source} << 32U) + 1) * a;
    Words words{first, first + b};
    std::size_t offset = sizeof(CounterHeader);
    for (; offset + sizeof words <= packet.size(); offset += sizeof words, words += 2 * b) {
        std::memcpy(&packet[offset], &words, sizeof words);
    }
    std::uint64_t last = words[0];
    if (offset + sizeof last <= packet.size()) {
        put(offset, last);
        offset += sizeof last;
        last += b;
    }
    for (; offset < packet.size(); ++offset, last >>= 8U) {
        packet[offset] = static_cast<std::byte>(last);
    }
}

}  // namespace daqling
