#pragma once

#include "modules/histogram/entry_layout.hpp"
#include "modules/histogram/vector_binning.hpp"

namespace daqling::histogram {

/// Finds the cell that each entry of a packet belongs in.
class Binner {
public:
    Binner(EntryLayout layout, TableShape shape);

    [[nodiscard]] const EntryLayout& layout() const { return layout_; }
    /// Whether the layout is simple enough for SIMD.
    [[nodiscard]] bool uses_vectors() const { return vectors_.has_value(); }

    /// What the packet's header adds to the channels of its entries.
    [[nodiscard]] std::uint64_t header_channel(std::span<const std::byte> packet) const {
        return layout_.header_channel.empty() ? 0 : byte_order_.read(layout_.header_channel, packet);
    }

    /// Writes the cells of those entries that are in the table, and returns how many those are. `first_channel` is
    /// added to each channel. `cells` must have room for all entries, and `widest_vector` more.
    std::size_t find_cells(std::span<const std::byte> entries, std::uint64_t first_channel, Cell* cells) const;
    /// The same without SIMD: the definition.
    std::size_t find_cells_plainly(std::span<const std::byte> entries, std::uint64_t first_channel, Cell* cells) const;

private:
    EntryLayout layout_;
    TableShape shape_;
    PacketFormat byte_order_;
    std::optional<VectorBinning> vectors_;
};

}  // namespace daqling::histogram
