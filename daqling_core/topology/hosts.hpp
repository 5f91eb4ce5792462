#pragma once

#include <optional>
#include <string>
#include <vector>

#include "daqling_core/config/diagnostics.hpp"
#include "daqling_core/config/units.hpp"
#include "daqling_core/link/link_settings.hpp"

namespace daqling {

inline constexpr std::size_t max_hosts = 1000;
/// The host of the modules that name none. Unless the topology describes it, it is the controller's machine.
inline constexpr const char* default_host = "local";

/// What the links to a host may take.
struct LinkLimits {
    std::optional<Size> queue;
    std::optional<Rate> rate;
};

/// A host as the user described it. Texts that were not given are empty.
struct HostEntry {
    std::string name;
    std::string address;
    std::string ssh;
    std::string daq;     ///< The command there.
    std::string output;  ///< The folder for runs there.
    LinkLimits limits;
    Value kubernetes;  ///< Null, or an object for that launcher to read.
    /// It is the default host, and the topology does not describe it. Others may have no way to reach it.
    bool is_implicit = false;

    /// Without its name, and what was not given.
    [[nodiscard]] Value write() const;
};

/// A topology's "hosts" and "network".
struct Hosts {
    std::vector<HostEntry> entries;  ///< The default host is among them.
    bool encrypts = true;
    PortRange ports;
    LinkLimits limits;

    static Hosts read(const Value& document, Diagnostics& diagnostics);
    /// Adds both keys, as far as they say anything.
    void write_to(Value& document) const;

    /// An index into `entries`. Throws `Invalid`, with the nearest name.
    [[nodiscard]] std::size_t find(const Value& name) const;
    [[nodiscard]] std::uint64_t queue_bytes(const HostEntry& to) const;
    [[nodiscard]] std::optional<double> bytes_per_second(const HostEntry& to) const;
};

}  // namespace daqling
