#include "daqling_core/control/reader_closing.hpp"

#include <algorithm>
#include <set>

namespace daqling {

ReaderClosing::ReaderClosing(const Plan& plan, NodeLinks& links, RunRecord& record, Duration patience)
    : plan_{plan}, links_{links}, record_{record}, patience_{patience} {
    std::set<std::string> relayed;
    for (std::size_t index = plan.modules.size(); index-- > 0;) {
        const ModuleSpec& spec = plan.modules[index].spec;
        if (!plan.modules[index].fed_live) {
            awaited_.push_back(index);
            continue;
        }
        if (spec.sends) {
            relays_.push_back(index);
        } else if (!relayed.contains(spec.name)) {
            continue;
        }
        if (spec.listens) {
            relayed_readers_.push_back(index);
        }
        for (const auto& input : spec.inputs) {
            relayed.insert(input.from);
        }
    }
}

void ReaderClosing::look(std::span<const ModuleSnapshot> modules, Clock::time_point now) {
    if (is_over_) {
        return;
    }
    // A live reader's steps would hide a sender that is stuck, so only those of the awaited count here.
    std::uint64_t steps = 0;
    bool unfinished = false;
    for (const auto index : awaited_) {
        steps += modules[index].steps;
        unfinished = unfinished || is_unfinished(modules[index]);
    }
    const bool has_moved = std::exchange(steps_, steps) != steps;
    const Clock::time_point moved_at = moved_at_.emplace(has_moved ? now : moved_at_.value_or(now));
    if (unfinished && now - moved_at <= patience_ / 2) {
        return;
    }
    note_late_senders(modules);
    if (relayed_readers_.empty()) {
        is_over_ = true;
        links_.tell_all("close");
        return;
    }
    for (const auto index : std::exchange(relayed_readers_, {})) {
        const PlannedModule& reader = plan_.modules[index];
        links_.tell(reader.process, "close", Value::object({{"module", reader.spec.name}}));
    }
    awaited_ = relays_;
    moved_at_ = now;
}

void ReaderClosing::note_late_senders(std::span<const ModuleSnapshot> modules) {
    if (std::ranges::none_of(plan_.modules, [](const PlannedModule& module) { return module.spec.listens; })) {
        return;
    }
    for (const auto index : awaited_) {
        if (plan_.modules[index].spec.sends && is_unfinished(modules[index])) {
            record_.late_senders.insert(index);
        }
    }
}

}  // namespace daqling
