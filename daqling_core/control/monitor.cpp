#include "daqling_core/control/monitor.hpp"

#include <algorithm>

#include "daqling_core/control/report.hpp"

namespace daqling {

void require_shared_memory(const Plan& plan, const std::filesystem::path& folder) {
    const std::uint64_t needed = plan.shared_bytes();
    const auto space = std::filesystem::space(folder);
    // A tmpfs without a limit reports no size at all.
    if (needed <= space.available || space.capacity == 0) {
        return;
    }
    const auto& largest = *std::ranges::max_element(plan.modules, {}, [](const auto& m) { return m.spec.ring_bytes; });
    throw Error{"{0}: ring needs {1}, and the whole system {2} ({3} bytes), but {4} has {5} ({6} bytes) free. {7} {4}.",
                largest.spec.name,
                Size{largest.spec.ring_bytes}.text(),
                Size{needed}.text(),
                needed,
                folder.string(),
                Size{space.available}.text(),
                space.available,
                largest.ring_advice.empty() ? "Enlarge" : largest.ring_advice + ", or enlarge"};
}

Monitor::Monitor(const Plan& plan, const Workspace& workspace) : plan_{plan} {
    for (const auto& module : plan.modules) {
        statuses_.push_back(Status::open(workspace.status(module.spec.name), module.spec));
        rings_.push_back(module.spec.output ? Ring::open(workspace.ring(module.spec.name)) : nullptr);
    }
}

std::vector<ModuleSnapshot> Monitor::snapshots() const {
    std::vector<ModuleSnapshot> all;
    all.reserve(statuses_.size());
    std::ranges::transform(statuses_, std::back_inserter(all), &Status::snapshot);
    return all;
}

void Monitor::describe(std::size_t module, const ModuleSnapshot& snapshot, Value& entry) const {
    Value losses = Value::object();
    std::uint64_t lost = 0;
    for (const auto& [id, source] : snapshot.sources) {
        lost += source.lost;
    }
    if (lost > 0) {
        losses.add("lost", lost);
    }
    for (const auto& counter : snapshot.counters) {
        if (counter.effect == Effect::loss && counter.value > 0) {
            losses.set(counter.name, counter.value);
        }
    }
    entry.set("counters", write_counters(snapshot));
    entry.set("losses", std::move(losses));
    entry.set("held_back", is_active(snapshot.phase) && snapshot.activity == Activity::waiting_for_space);
    if (const auto& ring = rings_[module]) {
        entry.set("ring", Value::object({{"bytes", ring->capacity()}, {"used", ring->used_bytes()}}));
    }
}

Value Monitor::plots() const {
    Value all = Value::object();
    for (std::size_t module = 0; module < statuses_.size(); ++module) {
        Value own = Value::object();
        for (const auto& plot : statuses_[module]->plots()) {
            own.add(plot.name, Value::object({{"x_label", plot.x_label},
                                              {"y_label", plot.y_label},
                                              {"x", Value::list_of(plot.x)},
                                              {"y", Value::list_of(plot.y)}}));
        }
        if (!own.as_object().empty()) {
            all.add(plan_.modules[module].spec.name, std::move(own));
        }
    }
    return all;
}

std::string Monitor::explain_deadlock(std::span<const ModuleSnapshot> modules) const {
    std::size_t full = 0;
    while (!is_active(modules[full].phase) || modules[full].activity != Activity::waiting_for_space) {
        ++full;
    }
    const Ring& ring = *rings_[full];
    std::uint32_t slowest = 0;
    for (std::uint32_t cursor = 1; cursor < ring.cursors(); ++cursor) {
        slowest = ring.cursor(cursor) < ring.cursor(slowest) ? cursor : slowest;
    }
    const ModuleSpec& spec = plan_.modules[full].spec;
    const std::string& farm = plan_.modules[full].replica_of;
    return fmt::format(
        R"({0}: its ring of {1} is full, "{2}" holds it, and every module waits. Raise "ring" of "{3}".)", spec.name,
        Size{spec.ring_bytes}.text(), spec.readers.at(slowest), farm.empty() ? spec.name : farm);
}

}  // namespace daqling
