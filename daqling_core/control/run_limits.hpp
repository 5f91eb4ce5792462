#pragma once

#include <optional>
#include <span>
#include <string>

#include "daqling_core/module/status.hpp"
#include "daqling_core/platform/clock.hpp"
#include "daqling_core/topology/plan.hpp"

namespace daqling {

/// How far a run has come, in what it can be limited by.
struct RunProgress {
    /// Without pauses.
    Duration duration{};
    /// The most that any one recorder, with its replicas, has put into files. If none takes events, records count.
    std::uint64_t events = 0;
    /// Of all recorders' files together.
    std::uint64_t bytes = 0;

    /// `modules` go with those of the plan.
    static RunProgress measure(const Plan& plan, std::span<const ModuleSnapshot> modules, Duration duration);
    [[nodiscard]] Value write() const;
};

/// A run is stopped at the first of its limits. What is under way is still recorded, so it has at least that much.
struct RunLimits {
    std::optional<Duration> duration;
    std::optional<std::uint64_t> events;
    std::optional<std::uint64_t> bytes;
    /// How many runs to take, one after the other. Empty for no end.
    std::optional<std::uint64_t> runs = 1;

    /// From an object with these keys, whose values may have units or be null. Throws `ConfigError`.
    static RunLimits read(const Value& value);
    [[nodiscard]] Value write() const;

    /// Throws `ConfigError` if the plan has nothing that would count towards a limit.
    void check(const Plan& plan) const;
    /// Why the run is to end, in words that follow "because". Empty while it is not.
    [[nodiscard]] std::optional<std::string> reached_by(const RunProgress& progress) const;
};

/// Times a run, without its pauses.
class Stopwatch {
public:
    void go(Clock::time_point now) { since_ = now; }
    void hold(Clock::time_point now) {
        counted_ = elapsed(now);
        since_.reset();
    }
    [[nodiscard]] Duration elapsed(Clock::time_point now) const { return counted_ + (now - since_.value_or(now)); }

private:
    Duration counted_{};
    std::optional<Clock::time_point> since_;
};

}  // namespace daqling
