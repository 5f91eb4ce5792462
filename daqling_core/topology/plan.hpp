#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "daqling_core/module/registry.hpp"
#include "daqling_core/module/spec.hpp"
#include "daqling_core/topology/alarm_settings.hpp"
#include "daqling_core/topology/hosts.hpp"
#include "daqling_core/topology/on_failure.hpp"

namespace daqling {

struct PlannedModule {
    ModuleSpec spec;
    std::size_t process = 0;  ///< An index into `Plan::processes`.
    std::string ring_advice;  ///< What the user can do to make its ring smaller. May be empty.
    bool fed_live = false;    ///< It listens to the network, or has data from a module that does.
    bool auto_cpus = false;   ///< Its cores are for `place_modules` to choose.
    std::string replica_of;   ///< The user's name, if it is a replica.
    OnFailure on_failure = OnFailure::stop;
    std::uint32_t max_restarts = default_max_restarts;  ///< Of its process, in one run.
    std::size_t host = 0;                               ///< An index into `Plan::hosts`, if that has any.
};

/// A link that carries one module's output to another host. These are indices into `Plan::modules`.
struct Crossing {
    std::size_t producer = 0;
    std::size_t sender = 0;
    std::size_t receiver = 0;
    std::uint64_t queue_bytes = 0;
};

/// A topology that has been checked, with all that follows from it.
struct Plan {
    std::string name;
    /// Producers before their consumers. The ends of links between hosts are among them.
    std::vector<PlannedModule> modules;
    std::vector<std::string> processes;
    /// Indices into `modules`. A group starts when all of the one before it is running.
    std::vector<std::vector<std::size_t>> start_order;
    Value topology;  ///< As resolved.
    /// The cores that `"cpus": "auto"` has left for interrupts.
    std::vector<std::uint32_t> interrupt_cpus;
    /// Where the placement is not as good as was asked for.
    std::vector<std::string> remarks;
    AlarmSettings alarms;
    /// With the topology's own plug-in folders.
    std::shared_ptr<const Registry> registry;

    /// Those that have modules. None, if all run where the controller does.
    std::vector<HostEntry> hosts;
    std::vector<Crossing> crossings;
    bool encrypts = true;
    PortRange ports;

    /// What its rings and status blocks take.
    [[nodiscard]] std::uint64_t shared_bytes() const;
    /// The plan as `daq check` shows it, and `daq doctor` examines it.
    [[nodiscard]] Value describe() const;
    [[nodiscard]] Value describe(const Crossing& crossing) const;
};

/// Reads, checks and plans a topology file. Without hosts, it places the modules on this one. `overrides` are of the
/// form `MODULE.SETTING=VALUE`. The paths in each start at its entry in `folders`, or else at the current folder.
/// Throws `ConfigError` with every fault that it finds.
Plan plan_file(const std::filesystem::path& path, const Registry& registry,
               const std::vector<std::string>& overrides = {}, const std::vector<std::filesystem::path>& folders = {});

/// The same for a topology's text. Its paths start at `folder`.
Plan plan_text(const std::string& text, const Registry& registry, const std::vector<std::string>& overrides = {},
               const std::filesystem::path& folder = std::filesystem::current_path());

/// What a topology file has as its "plugins", whatever else is wrong with it. Throws `ConfigError`.
std::vector<std::filesystem::path> plugin_folders_of(const std::filesystem::path& path);

}  // namespace daqling
