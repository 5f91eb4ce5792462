#pragma once

#include <memory>
#include <string>
#include <vector>

#include "daqling_core/control/flow_watch.hpp"
#include "daqling_core/control/site.hpp"
#include "daqling_core/topology/plan.hpp"

namespace daqling {

/// What the gauges mean for a plan's links. Modules are known by their index in the plan.
class Monitor {
public:
    Monitor(const Plan& plan, std::shared_ptr<Gauges> gauges);

    [[nodiscard]] const std::shared_ptr<Gauges>& gauges() const { return gauges_; }
    [[nodiscard]] std::vector<ModuleSnapshot> snapshots() const;

    /// One for each input of each module, in the plan's order. Then one for each crossing, whose ring is its queue.
    [[nodiscard]] std::vector<LinkLoad> links(std::span<const ModuleSnapshot> modules) const;
    /// The links as the topology and the status have them: from end to end, across hosts too.
    [[nodiscard]] Value describe_links(std::span<const ModuleSnapshot> modules) const;
    /// What the module's entry in the system's status says beyond its state and process.
    void describe(std::size_t module, const ModuleSnapshot& snapshot, Value& entry) const;
    /// The same for all, whose `entries` are in the plan's order, without the ends of links.
    void refresh(Value::Members& entries) const;
    /// Names the first full ring of a deadlock, and who holds it.
    [[nodiscard]] std::string explain_deadlock(std::span<const ModuleSnapshot> modules) const;

private:
    [[nodiscard]] std::string slowest_reader(std::size_t module) const;

    const Plan& plan_;
    std::shared_ptr<Gauges> gauges_;
    std::vector<std::vector<std::size_t>> writers_;  ///< For each input of each module.
    std::map<std::size_t, Crossing> crossings_;      ///< By receiver.
};

}  // namespace daqling
