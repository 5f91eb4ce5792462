#include "modules/histogram/vector_binning.hpp"

#include <algorithm>

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "modules/histogram/vector_binning.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace daqling::histogram::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Tag = hn::CappedTag<std::uint32_t, widest_vector>;
using Vector = hn::Vec<Tag>;
using Word = VectorBinning::Word;
constexpr std::size_t lanes = hn::MaxLanes(Tag{});

HWY_INLINE Vector splat(std::uint32_t number) { return hn::Set(Tag{}, number); }

/// Entries of four words, which a few shuffles take apart.
class ShuffledEntries {
public:
    HWY_INLINE ShuffledEntries(const std::byte* first, std::uint32_t /*entry_size*/) {
        hn::LoadInterleaved4(Tag{}, reinterpret_cast<const std::uint32_t*>(first), first_, second_, third_, fourth_);
    }

    [[nodiscard]] HWY_INLINE Vector words_at(std::uint32_t offset) const {
        if (offset < 8) {
            return offset == 0 ? first_ : second_;
        }
        return offset == 8 ? third_ : fourth_;
    }

private:
    Vector first_;
    Vector second_;
    Vector third_;
    Vector fourth_;
};

class GatheredEntries {
public:
    HWY_INLINE GatheredEntries(const std::byte* first, std::uint32_t entry_size)
        : first_{first}, starts_{hn::Mul(hn::Iota(Tag{}, 0), splat(entry_size))} {}

    [[nodiscard]] HWY_INLINE Vector words_at(std::uint32_t offset) const {
        return hn::GatherOffset(Tag{}, reinterpret_cast<const std::uint32_t*>(first_ + offset),
                                hn::BitCast(hn::RebindToSigned<Tag>{}, starts_));
    }

private:
    const std::byte* first_;
    Vector starts_;
};

HWY_INLINE Vector swap_bytes(Vector words) {
    return hn::Or(hn::And(hn::RotateRight<8>(words), splat(0xFF00'FF00)),
                  hn::And(hn::RotateRight<24>(words), splat(0x00FF'00FF)));
}

template <typename Entries>
HWY_INLINE Vector field_of(const Entries& entries, Word word, bool big_endian) {
    const Vector words = entries.words_at(word.offset);
    const Vector ordered = big_endian ? swap_bytes(words) : words;
    return hn::And(hn::ShiftRightSame(ordered, static_cast<int>(word.shift)), splat(word.mask));
}

template <typename Entries>
std::size_t find_cells_in(const VectorBinning binning,  // A copy, which the stores below cannot alias.
                          std::span<const std::byte> bytes, std::uint32_t first_channel, Cell* cells) {
    const TableShape shape = binning.shape;
    const std::size_t count = bytes.size() / binning.entry_size;
    std::size_t found = 0;
    for (std::size_t next = 0; next < count; next += lanes) {
        const std::size_t first = std::min(next, count - lanes);  // The last vector overlaps the one before.
        const Entries entries{&bytes[first * binning.entry_size], binning.entry_size};
        const Vector channel = field_of(entries, binning.channel, binning.big_endian);
        const Vector category = field_of(entries, binning.category, binning.big_endian);
        const Vector value = hn::Sub(field_of(entries, binning.value, binning.big_endian), splat(binning.low));
        const auto in_table =
            hn::And(hn::Lt(channel, splat(shape.channels - first_channel)), hn::Lt(category, splat(shape.classes)));
        const auto left_out = hn::Or(hn::Gt(value, splat(binning.span)), hn::FirstN(Tag{}, next - first));
        const auto wanted = hn::AndNot(left_out, in_table);
        const Vector row = hn::Add(hn::Mul(hn::Add(channel, splat(first_channel)), splat(shape.classes)), category);
        const Vector bin = hn::ShiftRightSame(hn::Mul(value, splat(binning.factor)), static_cast<int>(binning.shift));
        hn::StoreU(hn::Compress(hn::Add(hn::Mul(row, splat(shape.bins)), bin), wanted), Tag{}, cells + found);
        found += hn::CountTrue(Tag{}, wanted);
    }
    return found;
}

}  // namespace

std::size_t find_cells_on_target(const VectorBinning& binning, std::span<const std::byte> entries,
                                 std::uint32_t first_channel, Cell* cells) {
    const bool are_aligned = (binning.channel.offset | binning.category.offset | binning.value.offset) % 4 == 0;
    return binning.entry_size == 16 && are_aligned
               ? find_cells_in<ShuffledEntries>(binning, entries, first_channel, cells)
               : find_cells_in<GatheredEntries>(binning, entries, first_channel, cells);
}

}  // namespace daqling::histogram::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace daqling::histogram {

HWY_EXPORT(find_cells_on_target);

std::size_t find_cells_by_vector(const VectorBinning& binning, std::span<const std::byte> entries,
                                 std::uint32_t first_channel, Cell* cells) {
    return HWY_DYNAMIC_DISPATCH(find_cells_on_target)(binning, entries, first_channel, cells);
}

}  // namespace daqling::histogram
#endif
