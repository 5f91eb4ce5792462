#pragma once

#include <span>
#include <vector>

#include "daqling_core/control/node_links.hpp"
#include "daqling_core/control/report.hpp"
#include "daqling_core/topology/plan.hpp"

namespace daqling {

/// Whether it has a part in the run still to play. One that is `ready` has not yet heard that it will not start.
inline bool is_unfinished(const ModuleSnapshot& module) {
    return is_active(module.phase) || module.phase == Phase::ready;
}

/// The second step of a stop: live readers go on until whatever may be sending to them has finished.
///
/// That is first all that no reader feeds. If a reader's data are sent on, by a module that `sends`, such readers
/// close next, and the others once those senders have finished. If the awaited do not move for half the patience, they
/// may be waiting for a reader to end: so it closes all the same, and the senders among them go on the record.
class ReaderClosing {
public:
    ReaderClosing(const Plan& plan, NodeLinks& links, RunRecord& record, Duration patience);

    /// To be called at each look, from the stop on.
    void look(std::span<const ModuleSnapshot> modules, Clock::time_point now);

private:
    void note_late_senders(std::span<const ModuleSnapshot> modules);

    const Plan& plan_;
    NodeLinks& links_;
    RunRecord& record_;
    Duration patience_;
    std::vector<std::size_t> awaited_;
    std::vector<std::size_t> relays_;           ///< The senders that are fed live.
    std::vector<std::size_t> relayed_readers_;  ///< Empty once they are closed.
    bool is_over_ = false;
    std::uint64_t steps_ = 0;
    std::optional<Clock::time_point> moved_at_;
};

}  // namespace daqling
