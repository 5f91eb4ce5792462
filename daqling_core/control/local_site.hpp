#pragma once

#include <memory>

#include "daqling_core/control/site.hpp"
#include "daqling_core/node/workspace.hpp"
#include "daqling_core/ring/ring.hpp"
#include "daqling_core/topology/plan.hpp"

namespace zmq {
class context_t;
class socket_t;
}  // namespace zmq

namespace daqling {

/// Throws unless the plan's rings fit the file system of `folder`. The message says what to change.
void require_shared_memory(const Plan& plan, const std::filesystem::path& folder);

/// The socket to which the nodes of this host connect.
class LocalPost final : public NodePost {
public:
    /// For nodes that are threads of this process, or else processes.
    LocalPost(const Workspace& workspace, std::size_t nodes, bool are_threads);
    LocalPost(const LocalPost&) = delete;
    LocalPost& operator=(const LocalPost&) = delete;
    ~LocalPost() override;

    [[nodiscard]] const std::string& endpoint() const { return endpoint_; }
    [[nodiscard]] zmq::context_t& context() const { return *context_; }
    [[nodiscard]] zmq::socket_t& socket() const { return *socket_; }

    void send(std::size_t node, Value body) override;
    std::optional<Letter> receive(Duration timeout) override;
    [[nodiscard]] bool is_alive(std::size_t node, int pid) const override;
    bool kill(std::size_t node, int pid) override;

private:
    const Workspace& workspace_;
    std::string endpoint_;
    std::unique_ptr<zmq::context_t> context_;
    std::unique_ptr<zmq::socket_t> socket_;
};

/// The status blocks and rings in this host's shared memory. They work when a process is frozen or dead.
class LocalGauges final : public Gauges {
public:
    LocalGauges(const Plan& plan, const Workspace& workspace);

    [[nodiscard]] Phase phase(std::size_t module) const override { return statuses_[module]->shared().phase; }
    [[nodiscard]] bool has_run(std::size_t module) const override { return statuses_[module]->shared().has_run; }
    [[nodiscard]] ModuleSnapshot snapshot(std::size_t module) const override { return statuses_[module]->snapshot(); }
    [[nodiscard]] RingLevels levels(std::size_t module) const override;
    [[nodiscard]] Value plots() override;

private:
    std::vector<std::string> names_;
    std::vector<std::shared_ptr<Status>> statuses_;
    std::vector<std::shared_ptr<Ring>> rings_;
};

}  // namespace daqling
