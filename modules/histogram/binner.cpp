#include "modules/histogram/binner.hpp"

#include <numeric>

namespace daqling::histogram {
namespace {

__extension__ using Wide = unsigned __int128;

constexpr std::uint64_t word_limit = std::uint64_t{1} << 32U;

std::optional<VectorBinning::Word> as_word(const FieldSum& sum, const EntryLayout& layout) {
    if (sum.empty()) {
        return VectorBinning::Word{};
    }
    const Field& field = sum.front();
    if (sum.size() > 1 || field.bytes > 4 || field.scale != 1 || layout.entry_size < 4) {
        return std::nullopt;
    }
    const std::uint32_t aligned = field.offset / 4 * 4;
    const std::uint32_t end = field.offset + field.bytes;
    const std::uint32_t offset = std::min(end <= aligned + 4 ? aligned : field.offset, layout.entry_size - 4);
    const std::uint32_t bytes_below = layout.big_endian ? offset + 4 - end : field.offset - offset;
    return VectorBinning::Word{offset, 8 * bytes_below + field.shift, ~std::uint32_t{0} >> (32 - field.bits)};
}

std::optional<VectorBinning> as_vector_binning(const EntryLayout& layout, TableShape shape) {
    const auto channel = as_word(layout.channel, layout);
    const auto category = as_word(layout.category, layout);
    const auto value = as_word(layout.value, layout);
    const std::uint64_t width = layout.high - layout.low;
    const std::uint64_t common = std::gcd(width, std::uint64_t{shape.bins});
    const std::uint64_t factor = shape.bins / common;
    const std::uint64_t divisor = width / common;
    if (!channel || !category || !value || layout.high > word_limit || !std::has_single_bit(divisor) ||
        divisor == word_limit || width * factor > word_limit) {
        return std::nullopt;
    }
    return VectorBinning{.shape = shape,
                         .entry_size = layout.entry_size,
                         .big_endian = layout.big_endian,
                         .channel = *channel,
                         .category = *category,
                         .value = *value,
                         .low = static_cast<std::uint32_t>(layout.low),
                         .span = static_cast<std::uint32_t>(width - 1),
                         .factor = static_cast<std::uint32_t>(factor),
                         .shift = static_cast<std::uint32_t>(std::countr_zero(divisor))};
}

}  // namespace

Binner::Binner(EntryLayout layout, TableShape shape)
    : layout_{std::move(layout)},
      shape_{shape},
      byte_order_{.big_endian = layout_.big_endian},
      vectors_{as_vector_binning(layout_, shape)} {}

std::size_t Binner::find_cells(std::span<const std::byte> entries, std::uint64_t first_channel, Cell* cells) const {
    if (vectors_ && entries.size() >= widest_vector * layout_.entry_size && first_channel < shape_.channels) {
        return find_cells_by_vector(*vectors_, entries, static_cast<std::uint32_t>(first_channel), cells);
    }
    return find_cells_plainly(entries, first_channel, cells);
}

std::size_t Binner::find_cells_plainly(std::span<const std::byte> entries, std::uint64_t first_channel,
                                       Cell* cells) const {
    std::size_t found = 0;
    for (; !entries.empty(); entries = entries.subspan(layout_.entry_size)) {
        const std::uint64_t channel = saturating_add(first_channel, byte_order_.read(layout_.channel, entries));
        const std::uint64_t category = byte_order_.read(layout_.category, entries);
        const std::uint64_t value = byte_order_.read(layout_.value, entries);
        if (channel < shape_.channels && category < shape_.classes && value >= layout_.low && value < layout_.high) {
            const Wide bin = Wide{value - layout_.low} * shape_.bins / (layout_.high - layout_.low);
            cells[found++] = static_cast<Cell>((channel * shape_.classes + category) * shape_.bins + bin);
        }
    }
    return found;
}

}  // namespace daqling::histogram
