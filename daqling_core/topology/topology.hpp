#pragma once

#include <any>
#include <optional>
#include <string>
#include <vector>

#include "daqling_core/config/diagnostics.hpp"
#include "daqling_core/module/registry.hpp"
#include "daqling_core/topology/alarm_settings.hpp"
#include "daqling_core/topology/hosts.hpp"
#include "daqling_core/topology/on_failure.hpp"

namespace daqling {

inline constexpr std::size_t max_modules = 10'000;
inline constexpr std::uint32_t max_replicas = 1024;
inline constexpr std::uint64_t max_ring_bytes = std::uint64_t{16} << 40U;

/// One module's mention of another.
struct Reference {
    std::size_t module = 0;  ///< An index into `Topology::modules`.
    Place place;
};

struct InputEntry : Reference {
    std::vector<SourceId> sources;
    bool sampling = false;
};

/// A module as the user described it, or one of its replicas.
struct ModuleEntry {
    std::string name;
    Place place;
    const ModuleType* type = nullptr;
    Value given;  ///< Its settings as written.
    std::any settings;
    std::vector<InputEntry> inputs;
    std::vector<Reference> depends_on;
    std::string process;  ///< Empty for one of its own.
    /// Indices into the topology's hosts, which its replicas get in turn. Empty for the default host.
    std::vector<std::size_t> hosts;
    Replica replica;
    std::string replica_of;  ///< The user's name, once replicas are spelled out.
    std::optional<OnFailure> on_failure;
    std::optional<std::uint32_t> max_restarts;
    std::optional<Size> ring;
    std::vector<std::uint32_t> cpus;
    bool auto_cpus = false;
    /// It runs on the threads of its one input's source.
    bool in_line = false;
    /// A fault in it has been noted, so it cannot be planned.
    bool faulty = false;

    /// How a message about it begins.
    [[nodiscard]] std::string subject() const {
        return fmt::format(R"(module "{}")", replica_of.empty() ? name : replica_of);
    }
    [[nodiscard]] const std::string& process_name() const { return process.empty() ? name : process; }
};

/// The enabled modules of a topology, in the order in which they were written.
struct Topology {
    std::string name;
    std::string description;
    std::vector<std::filesystem::path> plugins;
    std::vector<ModuleEntry> modules;
    AlarmSettings alarms;
    Hosts hosts;

    /// An index into the entries of `hosts`.
    [[nodiscard]] std::size_t host_of(const ModuleEntry& entry) const {
        return entry.hosts.empty() ? hosts.find(default_host) : entry.hosts[entry.replica.index % entry.hosts.size()];
    }

    /// A topology that means the same and depends on no other JSON file, with every setting spelled out.
    [[nodiscard]] Value write() const;
};

/// Has `registry` look in the folders of the document's "plugins" first, in their order. Returns them.
std::vector<std::filesystem::path> add_plugin_folders(const Value& document, Registry& registry,
                                                      Diagnostics& diagnostics);

/// Checks names, keys and settings. It reads on after a fault, so that `diagnostics` gets all of them.
Topology read_topology(const Value& document, const Registry& registry, Diagnostics& diagnostics);

}  // namespace daqling
