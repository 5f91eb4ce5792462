#pragma once

#include <memory>
#include <string>
#include <vector>

#include "daqling_core/control/flow_watch.hpp"
#include "daqling_core/module/status.hpp"
#include "daqling_core/node/workspace.hpp"
#include "daqling_core/ring/ring.hpp"
#include "daqling_core/topology/plan.hpp"

namespace daqling {

/// Throws unless the plan's rings fit the file system of `folder`. The message says what to change.
void require_shared_memory(const Plan& plan, const std::filesystem::path& folder);

/// The controller's view of the modules' status blocks and rings. It needs no answer from any node, so it works when
/// one is frozen or dead. Modules are known by their index in the plan.
class Monitor {
public:
    Monitor(const Plan& plan, const Workspace& workspace);

    [[nodiscard]] Phase phase(std::size_t module) const { return statuses_[module]->shared().phase; }
    /// Whether it has come through its start in this run, whatever has become of it since.
    [[nodiscard]] bool has_run(std::size_t module) const { return statuses_[module]->shared().has_run; }
    [[nodiscard]] std::vector<ModuleSnapshot> snapshots() const;

    /// One for each input of each module, in the plan's order.
    [[nodiscard]] std::vector<LinkLoad> links(std::span<const ModuleSnapshot> modules) const;
    /// The same, as the status has them.
    [[nodiscard]] Value describe_links(std::span<const ModuleSnapshot> modules) const;
    /// What the module's entry in the system's status says beyond its state and process.
    void describe(std::size_t module, const ModuleSnapshot& snapshot, Value& entry) const;
    /// The plots of all modules that have any, by module and name.
    [[nodiscard]] Value plots() const;
    /// Names the first full ring of a deadlock, and who holds it.
    [[nodiscard]] std::string explain_deadlock(std::span<const ModuleSnapshot> modules) const;

private:
    const Plan& plan_;
    std::vector<std::shared_ptr<Status>> statuses_;
    std::vector<std::shared_ptr<Ring>> rings_;
    std::vector<std::vector<std::size_t>> producers_;  ///< For each input of each module.
};

}  // namespace daqling
