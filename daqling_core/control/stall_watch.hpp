#pragma once

#include <span>
#include <vector>

#include "daqling_core/module/status.hpp"

namespace daqling {

/// Tells from a series of snapshots whether a run is getting anywhere.
class StallWatch {
public:
    void observe(std::span<const ModuleSnapshot> modules, Clock::time_point now);
    /// Starts the count of `stalled_for` again.
    void forgive(Clock::time_point now) { last_progress_ = now; }

    [[nodiscard]] Duration stalled_for(Clock::time_point now) const { return now - last_progress_; }

    /// Whether the module has looked `looks` times since anything moved, and still needs another to act.
    [[nodiscard]] bool waits_for_another(std::size_t index, const ModuleSnapshot& module, std::uint64_t looks) const {
        return module.activity != Activity::working && module.naps >= naps_at_last_progress_.at(index) + looks;
    }

    /// Whether every module waits for another, one of them for space. It goes by the modules' own word: each must
    /// have looked again, and found nothing, several times since anything moved. So a slow disk, a busy machine or a
    /// frozen process is no deadlock.
    [[nodiscard]] bool deadlocked() const { return deadlocked_; }

private:
    std::uint64_t progress_ = 0;
    Clock::time_point last_progress_;
    std::vector<std::uint64_t> naps_at_last_progress_;
    bool deadlocked_ = false;
};

}  // namespace daqling
