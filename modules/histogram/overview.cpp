#include "modules/histogram/overview.hpp"

#include <numeric>

namespace daqling::histogram {
namespace {

constexpr std::uint32_t most_spectra = 16;
constexpr std::uint32_t most_bins_shown = 512;
constexpr std::uint32_t most_channels_shown = 4096;

std::string counts_label(std::uint32_t group, std::string_view items) {
    return group == 1 ? "counts" : fmt::format("counts in {} {}", group, items);
}

}  // namespace

std::uint32_t Overview::points_for(TableShape shape) {
    return Grouping{shape.channels, most_channels_shown}.points +
           std::min(shape.classes, most_spectra) * Grouping{shape.bins, most_bins_shown}.points;
}

Overview::Overview(TableShape shape, const EntryLayout& layout, Context& context)
    : shape_{shape}, bins_{shape.bins, most_bins_shown}, channels_{shape.channels, most_channels_shown} {
    const auto add_plot = [&](std::string_view name, const PlotAxes& axes) {
        sums_.push_back({context.plot(name, axes), std::vector<std::uint64_t>(axes.points)});
    };
    add_plot("counts_per_channel", {"channel", counts_label(channels_.size, "channels"), channels_.points, 0,
                                    static_cast<double>(channels_.points) * channels_.size});
    const auto low = static_cast<double>(layout.low);
    const double width = static_cast<double>(layout.high - layout.low) / shape.bins * bins_.size * bins_.points;
    for (std::uint32_t category = 0; category < std::min(shape.classes, most_spectra); ++category) {
        add_plot(shape.classes == 1 ? "spectrum" : fmt::format("spectrum_class_{}", category),
                 {layout.label, counts_label(bins_.size, "bins"), bins_.points, low, low + width});
    }
}

void Overview::add(const Sweep::Piece& piece) {
    std::uint32_t row = piece.first / shape_.bins;
    std::uint32_t bin = piece.first % shape_.bins;
    for (auto rest = piece.counts; !rest.empty(); ++row, bin = 0) {
        const std::size_t spectrum = 1 + std::size_t{row % shape_.classes};
        std::uint64_t& of_channel = sums_.front().values[row / shape_.classes / channels_.size];
        for (std::size_t point = bin / bins_.size; bin < shape_.bins && !rest.empty(); ++point) {
            const std::size_t end = std::min<std::size_t>((point + 1) * bins_.size, shape_.bins);
            const auto group = rest.first(std::min(end - bin, rest.size()));
            const std::uint64_t sum = std::accumulate(group.begin(), group.end(), std::uint64_t{0});
            of_channel += sum;
            if (spectrum < sums_.size()) {
                sums_[spectrum].values[point] += sum;
            }
            bin += static_cast<std::uint32_t>(group.size());
            rest = rest.subspan(group.size());
        }
    }
}

void Overview::show() {
    for (auto& [plot, values] : sums_) {
        for (std::size_t point = 0; point < values.size(); ++point) {
            plot.set(point, static_cast<double>(values[point]));
        }
    }
    forget();
}

void Overview::forget() {
    for (auto& sums : sums_) {
        std::ranges::fill(sums.values, 0);
    }
}

}  // namespace daqling::histogram
