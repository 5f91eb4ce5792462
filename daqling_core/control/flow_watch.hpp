#pragma once

#include <algorithm>
#include <deque>
#include <optional>
#include <span>
#include <vector>

#include "daqling_core/module/status.hpp"

namespace daqling {

/// One input of one module, at one moment. Modules are known by their index in the plan.
struct LinkLoad {
    std::size_t from = 0;
    std::size_t to = 0;
    bool sampling = false;
    bool of_decisions = false;
    std::uint64_t written = 0;
    std::uint64_t read = 0;
    std::uint64_t skipped = 0;
    double fill = 0;     ///< The part of the ring that the reader has not released.
    double backlog = 0;  ///< About the part that it has not even read.

    [[nodiscard]] bool is_drained() const { return read + skipped >= written; }
};

/// What the time between two looks counts for. Of a long one nothing is known: the whole machine may have stood still.
inline Duration time_watched(Clock::time_point last_look, Clock::time_point now) {
    return std::min<Duration>(now - last_look, std::chrono::seconds{1});
}

/// Tells from a series of snapshots which module the others wait for.
///
/// A full ring alone means nothing, as buffers keep theirs so. A link is *pressed* when its producer waits or drops, or
/// when much of it is unread. Whoever is at work at the end of the chain of waits from there is a suspect, and the
/// bottleneck is who has been one for most of the last second or two. A module that shows no sign of life is it at
/// once.
class FlowWatch {
public:
    /// The links are the same ones each time.
    void observe(std::span<const ModuleSnapshot> modules, std::vector<LinkLoad> links, Clock::time_point now);

    [[nodiscard]] std::optional<std::size_t> bottleneck() const { return bottleneck_; }
    /// How long it has shown no sign of life. Always 0 for one that only samples, which may take any time.
    [[nodiscard]] Duration stuck_for(std::size_t module) const { return watched_.at(module).stuck_for; }
    [[nodiscard]] bool is_stuck(std::size_t module) const;
    /// The fullest of the links from it that are pressed, or null.
    [[nodiscard]] const LinkLoad* pressed_output(std::size_t module) const;

private:
    struct Watched {
        std::vector<std::size_t> inputs;  ///< Indices into `links_`, of the lossless ones.
        std::vector<std::size_t> outputs;
        bool only_samples = false;
        bool is_active = false;
        Activity activity = Activity::working;
        std::uint64_t pulse = 0;
        Duration stuck_for{};
        std::uint64_t dropped = 0;
        std::uint64_t missed = 0;
        bool drops = false;   ///< Since the last look, for want of room in its ring.
        bool misses = false;  ///< Since the last look, as it did not take packets in time.
        double suspicion = 0;
    };

    struct Written {
        Clock::time_point time;
        std::uint64_t records = 0;
    };

    void learn_graph(std::size_t modules);
    static void take_pulse(Watched& watched, const ModuleSnapshot& module, Duration passed);
    bool is_lagging(std::size_t link, Clock::time_point now);
    [[nodiscard]] bool is_pressed(const LinkLoad& link) const;
    [[nodiscard]] bool has_work(std::size_t module) const;
    /// The module, and all from which the data come that it has run out of.
    [[nodiscard]] std::vector<std::size_t> awaited_by(std::size_t module) const;
    std::vector<bool> find_suspects(Clock::time_point now);
    void choose();

    std::vector<Watched> watched_;
    std::vector<LinkLoad> links_;
    std::vector<std::deque<Written>> unread_;  ///< For each link, oldest first.
    Clock::time_point observed_at_;
    std::optional<std::size_t> bottleneck_;
};

}  // namespace daqling
