#pragma once

#include <atomic>

#include "daqling_core/platform/clock.hpp"
#include "test/bench/contest.hpp"
#include "test/bench/two_processes.hpp"

namespace daqling::bench {

/// How long a cache line takes from one core to the other. Every rate between them depends on it.
inline double core_to_core_nanoseconds() {
    constexpr std::uint64_t most_hops = 40'000;
    // On a busy machine a hop can take a whole time slice.
    constexpr Duration longest = std::chrono::milliseconds{100};
    struct Game {
        alignas(128) std::atomic<std::uint64_t> ball;
        alignas(128) double nanoseconds;
    };
    const SharedWithChildren<Game> game;
    const auto serve = [&] {
        Clock::time_point start;
        std::uint64_t hop = 0;
        do {
            game->ball.store(++hop, std::memory_order_release);
            for (++hop; game->ball.load(std::memory_order_acquire) != hop;) {
            }
            start = hop == 2 ? Clock::now() : start;
        } while (hop < most_hops && (hop % 128 != 0 || Clock::now() - start < longest));
        game->nanoseconds = to_seconds(Clock::now() - start) * 1e9 / static_cast<double>(hop - 2);
        game->ball = most_hops + 1;
    };
    const auto answer = [&] {
        for (std::uint64_t hop = 0; hop <= most_hops; hop = game->ball.load(std::memory_order_acquire)) {
            if (hop % 2 == 1) {
                game->ball.store(hop + 1, std::memory_order_release);
            }
        }
    };
    run_on_two_cores(serve, answer);
    return game->nanoseconds;
}

/// Virtual cores flip between sharing a cache and not, and every rate between them goes with that.
class CoreDistance {
public:
    void measure() {
        if (allowed_cpus().size() > 1) {
            nanoseconds_.push_back(core_to_core_nanoseconds());
        }
    }

    void print() const {
        if (!nanoseconds_.empty()) {
            const auto [least, most] = std::ranges::minmax(nanoseconds_);
            const std::string note = fmt::format("The two cores were {:.0f} ns apart (from {:.0f} to {:.0f}).",
                                                 median(nanoseconds_), least, most);
            print_line(Value::object({{"note", note}}));
        }
    }

private:
    std::vector<double> nanoseconds_;
};

}  // namespace daqling::bench
