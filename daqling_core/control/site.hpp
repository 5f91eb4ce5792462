#pragma once

// The two ways in which a controller is in touch with its modules. On one host they lead to a socket and to shared
// memory, and on several to the hosts' agents.

#include <optional>
#include <string>
#include <vector>

#include "daqling_core/module/status.hpp"

namespace daqling {

struct Letter {
    std::size_t node = 0;
    Value body;
};

/// Carries messages to and from nodes, which are known by their process's index in the plan.
class NodePost {
public:
    NodePost() = default;
    NodePost(const NodePost&) = delete;
    NodePost& operator=(const NodePost&) = delete;
    virtual ~NodePost() = default;

    /// It never waits. What a node is not there for is dropped.
    virtual void send(std::size_t node, Value body) = 0;
    virtual std::optional<Letter> receive(Duration timeout) = 0;
    /// For a node that has said hello with this `pid`.
    [[nodiscard]] virtual bool is_alive(std::size_t node, int pid) const = 0;
    virtual bool kill(std::size_t node, int pid) = 0;
    /// What has become of the node's whole host, if that is gone. Else empty.
    [[nodiscard]] virtual std::string loss_of_host(std::size_t /*node*/) const { return {}; }
};

struct RingLevels {
    std::string path;                       ///< On its own host.
    std::vector<std::uint64_t> unreleased;  ///< The bytes that each cursor holds.
};

/// Shows the modules, which are known by their index in the plan, with no help from their processes. Once a node's
/// answer has come, it shows what the node did before.
class Gauges {
public:
    Gauges() = default;
    Gauges(const Gauges&) = delete;
    Gauges& operator=(const Gauges&) = delete;
    virtual ~Gauges() = default;

    [[nodiscard]] virtual Phase phase(std::size_t module) const = 0;
    /// Whether it has come through its start in this run, whatever has become of it since.
    [[nodiscard]] virtual bool has_run(std::size_t module) const = 0;
    [[nodiscard]] virtual ModuleSnapshot snapshot(std::size_t module) const = 0;
    /// Empty for a module without an output.
    [[nodiscard]] virtual RingLevels levels(std::size_t module) const = 0;
    /// The plots of all modules that have any, by module and name.
    [[nodiscard]] virtual Value plots() = 0;
};

}  // namespace daqling
