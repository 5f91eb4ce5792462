#pragma once

#include "daqling_core/module/context.hpp"
#include "modules/histogram/sweep.hpp"

namespace daqling::histogram {

/// The plots of a table: each class's spectrum over all channels, and the counts of each channel.
class Overview {
public:
    /// The room that its plots need.
    static std::uint32_t points_for(TableShape shape);

    Overview(TableShape shape, const EntryLayout& layout, Context& context);

    void add(const Sweep::Piece& piece);
    /// Shows the sums of the pieces that were added, and forgets them.
    void show();
    void forget();

private:
    /// Neighbours that are added up to one point.
    struct Grouping {
        Grouping(std::uint32_t items, std::uint32_t most_points)
            : size{(items - 1) / most_points + 1}, points{(items - 1) / size + 1} {}

        std::uint32_t size;
        std::uint32_t points;
    };

    struct Sums {
        Plot plot;
        std::vector<std::uint64_t> values;
    };

    TableShape shape_;
    Grouping bins_;
    Grouping channels_;
    std::vector<Sums> sums_;  ///< Those by channel, and then the spectrum of each class that has a plot.
};

}  // namespace daqling::histogram
