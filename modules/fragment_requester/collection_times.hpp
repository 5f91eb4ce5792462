#pragma once

#include <algorithm>
#include <array>
#include <cmath>

#include "daqling_core/module/context.hpp"

namespace daqling {

/// The distribution of the time that events take to collect: as a plot, and as quantiles among the counters.
class CollectionTimes {
public:
    CollectionTimes(Duration plot_range, Context& context)
        : range_ms_{to_seconds(plot_range) * 1e3},
          plot_{context.plot("collection_time", {"collection time (ms)", "events", plot_points, 0, range_ms_})},
          shortest_{context.counter("collection_min_ns")},
          median_{context.counter("collection_median_ns")},
          p99_{context.counter("collection_p99_ns")},
          longest_{context.counter("collection_max_ns")} {
        for (std::size_t point = 0; context.restarts() == 0 && point < plot_points; ++point) {
            plot_.set(point, 0);
        }
    }

    void add(Duration time) {
        const auto ns = static_cast<std::uint64_t>(std::max(time, Duration{1}).count());
        plot_.fill(std::min(to_seconds(time) * 1e3, range_ms_ * (1 - 0.5 / plot_points)));
        ++counts_.at(static_cast<std::size_t>(std::log2(static_cast<double>(ns)) * bins_per_octave));
        shortest_.set(total_++ == 0 ? ns : std::min(ns, shortest_.value()));
        longest_.set(std::max(ns, longest_.value()));
    }

    void update_quantiles() {
        median_.set(quantile(0.5));
        p99_.set(quantile(0.99));
    }

    void report(Context& context) {
        update_quantiles();
        const auto ms = [](const Counter& ns) { return static_cast<double>(ns.value()) / 1e6; };
        if (total_ > 0) {
            context.report(Effect::none,
                           fmt::format("collection time: median {:.3g} ms, 99% within {:.3g} ms, longest {:.4g} ms",
                                       ms(median_), ms(p99_), ms(longest_)));
        }
    }

private:
    static constexpr std::size_t plot_points = 200;
    /// The middle of a bin is then within 1.1% of all that is in it.
    static constexpr std::size_t bins_per_octave = 32;

    [[nodiscard]] std::uint64_t quantile(double fraction) const {
        std::size_t bin = 0;
        for (auto below = counts_[0]; static_cast<double>(below) < fraction * static_cast<double>(total_);) {
            below += counts_.at(++bin);
        }
        const double middle = std::exp2((static_cast<double>(bin) + 0.5) / bins_per_octave);
        return std::clamp(static_cast<std::uint64_t>(middle), shortest_.value(), longest_.value());
    }

    double range_ms_;
    Plot plot_;
    std::array<std::uint64_t, 64 * bins_per_octave> counts_{};
    std::uint64_t total_ = 0;
    Counter shortest_;
    Counter median_;
    Counter p99_;
    Counter longest_;
};

}  // namespace daqling
