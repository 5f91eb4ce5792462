#include "daqling_core/control/stall_watch.hpp"

#include <algorithm>

namespace daqling {
namespace {

constexpr std::uint64_t naps_before_deadlock = 8;

}  // namespace

void StallWatch::observe(std::span<const ModuleSnapshot> modules, Clock::time_point now) {
    std::uint64_t progress = 0;
    for (const auto& module : modules) {
        progress += module.steps + (is_active(module.phase) ? 0 : 1);
    }
    if (progress != progress_ || naps_at_last_progress_.empty()) {
        progress_ = progress;
        last_progress_ = now;
        naps_at_last_progress_.clear();
        std::ranges::transform(modules, std::back_inserter(naps_at_last_progress_), &ModuleSnapshot::naps);
    }
    bool all_wait = true;
    bool one_for_space = false;
    for (std::size_t index = 0; index < modules.size(); ++index) {
        const auto& module = modules[index];
        if (is_active(module.phase)) {
            all_wait = all_wait && waits_for_another(index, module, naps_before_deadlock);
            one_for_space = one_for_space || module.activity == Activity::waiting_for_space;
        }
    }
    deadlocked_ = all_wait && one_for_space;
}

}  // namespace daqling
