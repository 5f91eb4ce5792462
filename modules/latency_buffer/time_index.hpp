#pragma once

#include <array>
#include <deque>
#include <optional>

#include "daqling_core/record/payloads.hpp"
#include "daqling_core/ring/ring.hpp"

namespace daqling {

/// Finds where in a ring the records of a window lie, without relying on their order.
///
/// It notes the times in each stretch of some 16 KiB, in each 16 stretches, in each 256, and so on. That takes at most
/// 0.6% of the ring's size, and a look-up passes over all that has other times in a few dozen steps.
class TimeIndex {
public:
    struct Stretch {
        Position begin = 0;
        Position end = 0;
    };

    /// Records are added in the order of their positions.
    void add(Stretch record, Window time);
    void forget_before(Position position);

    /// The first stretch that ends after `from` and may have a record in `window`. Adds its steps to `visited`.
    [[nodiscard]] std::optional<Stretch> find(Window window, Position from, std::uint64_t& visited) const;

private:
    /// Covers some times with a few windows, so that sources far apart do not claim all the time between them.
    class Times {
    public:
        void add(Window time);
        void add(const Times& other);
        [[nodiscard]] bool overlap(Window window) const;

    private:
        static constexpr std::size_t most = 4;

        std::array<Window, most> windows_;
        std::size_t count_ = 0;
    };

    /// At level k, entry n has the times of the 16^k stretches from number n * 16^k on.
    struct Level {
        std::uint64_t first = 0;
        std::deque<Times> entries;
    };

    static constexpr unsigned bits_per_level = 4;

    void close_stretch();

    std::array<Level, 6> levels_;
    std::deque<Stretch> stretches_;  ///< One for each entry of level 0.
    Stretch open_;
    Times open_times_;
    std::uint32_t open_records_ = 0;
};

}  // namespace daqling
