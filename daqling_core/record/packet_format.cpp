#include "daqling_core/record/packet_format.hpp"

#include <algorithm>

namespace daqling {

std::uint64_t range_of(const FieldSum& sum) {
    if (sum.size() != 1 || sum.front().bits >= 64) {
        return 0;
    }
    std::uint64_t range = 0;
    return __builtin_mul_overflow(std::uint64_t{1} << sum.front().bits, sum.front().scale, &range) ? 0 : range;
}

std::uint32_t PacketFormat::header_bytes() const {
    std::uint32_t end = 0;
    for (const auto* sum : {&source, &sequence, &timestamp, &size}) {
        for (const auto& field : *sum) {
            end = std::max(end, field.offset + field.bytes);
        }
    }
    return end;
}

std::uint64_t PacketFormat::read(const FieldSum& sum, std::span<const std::byte> packet) const {
    std::uint64_t total = 0;
    for (const auto& field : sum) {
        std::uint64_t word = 0;
        const std::uint32_t unused_bits = 64 - 8 * field.bytes;
        if (field.offset + sizeof word <= packet.size()) {
            std::memcpy(&word, &packet[field.offset], sizeof word);  // One load, where it stays inside the packet.
        } else {
            std::memcpy(&word, &packet[field.offset], field.bytes);
        }
        word = (big_endian ? __builtin_bswap64(word) : word << unused_bits) >> unused_bits;
        total += ((word >> field.shift) & (~std::uint64_t{0} >> (64 - field.bits))) * field.scale;
    }
    return total;
}

PacketStamp PacketFormat::stamp(std::span<const std::byte> packet) const {
    return {static_cast<SourceId>(read(source, packet)), read(sequence, packet), read(timestamp, packet)};
}

}  // namespace daqling
