#pragma once

#include <atomic>
#include <cmath>
#include <span>
#include <string>
#include <vector>

namespace daqling {

/// What a module has room for in all its plots, unless its plan asks for more.
inline constexpr std::uint32_t default_plot_points = 1024;

/// A plot's points start at x = `low` and go on in equal steps, as the lower edges of bins that end at `high`.
struct PlotAxes {
    std::string x_label;
    std::string y_label;
    std::size_t points = 0;
    double low = 0;
    double high = static_cast<double>(points);
};

/// Points that one thread updates and anybody may read, for the shift crew. A point is shown once it has a value.
class Plot {
public:
    struct Point {
        std::atomic<double> x;
        std::atomic<double> y;
    };

    Plot(std::span<Point> points, double low, double high) : points_{points}, low_{low}, high_{high} {}

    [[nodiscard]] std::size_t size() const { return points_.size(); }

    void set(std::size_t index, double y) { points_[index].y.store(y, std::memory_order_release); }
    void set(std::size_t index, double x, double y) {
        points_[index].x.store(x, std::memory_order_relaxed);
        set(index, y);
    }

    /// As a histogram: adds to the bin that holds `x`, if one does. A weight that is not finite is left out.
    void fill(double x, double weight = 1) {
        const double bin = (x - low_) * static_cast<double>(size()) / (high_ - low_);
        if (bin >= 0 && bin < static_cast<double>(size()) && std::isfinite(weight)) {
            const auto index = static_cast<std::size_t>(bin);
            const double before = points_[index].y.load(std::memory_order_relaxed);
            set(index, std::isnan(before) ? weight : before + weight);
        }
    }

private:
    std::span<Point> points_;
    double low_;
    double high_;
};

/// A plot at one moment, by rising x.
struct PlotSnapshot {
    std::string name;
    std::string x_label;
    std::string y_label;
    std::vector<double> x;
    std::vector<double> y;
};

}  // namespace daqling
