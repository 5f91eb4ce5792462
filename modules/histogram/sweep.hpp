#pragma once

#include "modules/histogram/piece.hpp"
#include "modules/histogram/tally.hpp"

namespace daqling::histogram {

/// Reads a table from end to end, a piece at a time, while counting goes on. Each piece has all that was counted
/// before the sweep began.
class Sweep {
public:
    struct Piece {
        Cell first;
        std::uint32_t cells;
        std::span<const std::uint32_t> counts;  ///< Valid until the next piece. May be empty if all are zero.
    };

    Sweep(CountTable& table, Tally& tally)
        : table_{table}, tally_{tally}, next_{end()}, counts_(std::min<std::uint64_t>(cells_in_piece, end())) {}

    void begin() { next_ = 0; }
    [[nodiscard]] bool is_under_way() const { return next_ < end(); }

    Piece next() {
        static_assert(CountTable::smallest_stripe % cells_in_piece == 0);
        const auto first = static_cast<Cell>(next_);
        const auto counts = std::span{counts_}.first(std::min(counts_.size(), end() - first));
        if (const std::size_t stripe = first >> table_.stripe_bits(); stripe << table_.stripe_bits() == first) {
            tally_.settle(stripe);
        }
        next_ += counts.size();
        return {first, static_cast<std::uint32_t>(counts.size()),
                table_.read(first, counts) ? counts : counts.first(0)};
    }

private:
    [[nodiscard]] std::uint64_t end() const { return table_.shape().cells(); }

    CountTable& table_;
    Tally& tally_;
    std::uint64_t next_;
    std::vector<std::uint32_t> counts_;
};

}  // namespace daqling::histogram
