#include "daqling_core/module/plot.hpp"

#include <array>
#include <catch2/catch.hpp>
#include <limits>

namespace daqling::test {

TEST_CASE("A value or weight that is not finite leaves a histogram as it was", "[module]") {
    std::array<Plot::Point, 2> points{};
    Plot plot{points, 0, 2};
    plot.fill(0.5, 3);
    for (const double odd : {std::nan(""), std::numeric_limits<double>::infinity()}) {
        plot.fill(odd);
        plot.fill(0.5, odd);
    }
    plot.fill(0.5);
    CHECK(points[0].y.load() == 4);
    CHECK(points[1].y.load() == 0);
}

}  // namespace daqling::test
