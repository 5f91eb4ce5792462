#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "daqling_core/platform/clock.hpp"

namespace daqling {

/// The one futex on which a thread sleeps, whatever it waits for. It may live in shared memory; all zeros is valid.
///
/// No wake-up is lost as long as both sides use sequentially consistent operations: the ringer to store its news
/// before `ring`, the sleeper to load it in `ready`.
class alignas(128) Doorbell {
public:
    enum Reason : std::uint8_t { data = 1, space = 2, command = 4 };

    /// Wakes the owner if it sleeps for this reason. Otherwise it costs one load.
    void ring(Reason reason) {
        if ((wanted_.load() & reason) != 0 && wanted_.exchange(0) != 0) {
            wake();
        }
    }

    /// For the owner: waits until `ready()`, a command or the timeout. It may return early.
    template <typename Ready>
    void wait(Reason reason, Duration timeout, Ready ready) {
        const auto start = Clock::now();
        // Spinning pays only while waits are shorter than a wake-up, so the last wait decides how long to try.
        const auto spin_until = start + std::min(timeout, last_wait_ < long_spin ? long_spin : short_spin);
        bool done = ready();
        while (!done && Clock::now() < spin_until) {
            for (int i = 0; i < 16; ++i) {
                __builtin_ia32_pause();
            }
            done = ready();
        }
        if (!done) {
            const std::uint32_t wanted = reason | command;
            wanted_.store(wanted);
            if (!ready()) {
                sleep(wanted, timeout);
            }
            wanted_.store(0, std::memory_order_relaxed);
        }
        last_wait_ = Clock::now() - start;
    }

private:
    static constexpr Duration short_spin = std::chrono::microseconds{1};
    static constexpr Duration long_spin = std::chrono::microseconds{50};

    void wake();
    void sleep(std::uint32_t expected, Duration timeout);

    std::atomic<std::uint32_t> wanted_{0};
    alignas(64) Duration last_wait_{0};
};

}  // namespace daqling
