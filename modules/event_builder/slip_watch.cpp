#include "modules/event_builder/slip_watch.hpp"

#include <algorithm>

namespace daqling {
namespace {

constexpr std::uint32_t events_to_be_sure = 3;

Ticks distance(Ticks a, Ticks b) { return std::max(a, b) - std::min(a, b); }

}  // namespace

std::vector<SlipWatch::Change> SlipWatch::judge(std::span<Stamp> event) {
    std::vector<Change> changes;
    if (event.size() < 2) {
        return changes;
    }
    // Of two, the earlier is taken as right: a board misses a trigger more often than it makes one up.
    const auto middle = event.begin() + static_cast<std::ptrdiff_t>((event.size() - 1) / 2);
    std::ranges::nth_element(event, middle, {}, [](const Stamp& stamp) { return std::pair{stamp.time, stamp.source}; });
    const Stamp reference = *middle;
    const Ticks close =
        tolerance_.value_or(distance(reference.time, std::exchange(last_reference_, reference.time)) / 64);
    for (const auto& [source, time] : event) {
        const Ticks off = distance(time, reference.time);
        const auto known = suspects_.find(source);
        if (off <= close) {
            if (known != suspects_.end()) {
                if (known->second.has_slipped) {
                    --slipped_;
                    changes.push_back({source, false, reference, time});
                }
                suspects_.erase(known);
            }
            continue;
        }
        Suspect& suspect = known != suspects_.end() ? known->second : suspects_[source];
        const bool is_a_neighbours =
            std::min(distance(suspect.last_time, reference.time), distance(time, suspect.last_reference)) <= close;
        suspect.streak = known != suspects_.end() && is_a_neighbours ? suspect.streak + 1 : 0;
        suspect.last_time = time;
        suspect.last_reference = reference.time;
        if (!suspect.has_slipped && (tolerance_ || suspect.streak == events_to_be_sure)) {
            suspect.has_slipped = true;
            ++slipped_;
            changes.push_back({source, true, reference, time});
        }
    }
    return changes;
}

}  // namespace daqling
