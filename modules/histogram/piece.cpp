#include "modules/histogram/piece.hpp"

#include <algorithm>
#include <cstring>

namespace daqling::histogram {
namespace {

using Place = std::uint16_t;

/// Returns the end of what it wrote.
template <typename Count>
std::byte* write_counts(std::span<const std::uint32_t> counts, std::size_t stored, std::byte* to) {
    if (stored == counts.size()) {
        std::ranges::transform(counts, reinterpret_cast<Count*>(to),
                               [](auto each) { return static_cast<Count>(each); });
        return to + stored * sizeof(Count);
    }
    std::byte* const places = to + stored * sizeof(Count);
    // Each is written, and a zero then overwritten by the next: a branch here could not be predicted.
    for (std::size_t at = 0, written = 0; written < stored; ++at) {
        const auto count = static_cast<Count>(counts[at]);
        const auto place = static_cast<Place>(at);
        std::memcpy(to + written * sizeof count, &count, sizeof count);
        std::memcpy(places + written * sizeof place, &place, sizeof place);
        written += count != 0 ? 1 : 0;
    }
    return places + stored * sizeof(Place);
}

}  // namespace

std::size_t write_piece(PieceHeader header, std::span<const std::uint32_t> counts, std::span<std::byte> payload) {
    std::uint32_t all_bits = 0;
    std::uint32_t filled = 0;
    for (const auto count : counts) {
        all_bits |= count;
        filled += count != 0 ? 1 : 0;
    }
    header.count_bytes = all_bits <= 0xFF ? 1 : all_bits <= 0xFFFF ? 2 : 4;
    const bool is_sparse =
        filled * (header.count_bytes + sizeof(Place)) < std::size_t{header.cells} * header.count_bytes;
    header.stored = is_sparse ? filled : header.cells;
    std::memcpy(payload.data(), &header, sizeof header);
    const auto write = header.count_bytes == 1   ? write_counts<std::uint8_t>
                       : header.count_bytes == 2 ? write_counts<std::uint16_t>
                                                 : write_counts<std::uint32_t>;
    return static_cast<std::size_t>(write(counts, header.stored, payload.data() + sizeof header) - payload.data());
}

}  // namespace daqling::histogram
