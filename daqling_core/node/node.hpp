#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "daqling_core/link/link_ends.hpp"
#include "daqling_core/module/registry.hpp"
#include "daqling_core/node/module_host.hpp"
#include "daqling_core/node/workspace.hpp"

namespace zmq {
class context_t;
class socket_t;
}  // namespace zmq

namespace daqling {

/// Hosts the modules of one process, and does what the controller says. docs/architecture.md lists the commands.
class Node {
public:
    Node(const std::filesystem::path& workspace, std::uint32_t number, const Registry& registry);

    /// Answers the controller at `endpoint` until it says to shut down, or dies, or `told_to_quit()`. Then ends any
    /// run in good order. Returns false if a module's thread will not end, in which case the destructor would hang.
    bool serve(zmq::context_t& context, const std::string& endpoint, const std::function<bool()>& told_to_quit);
    /// Whether `serve` has ended so that a new node can take this one's place.
    [[nodiscard]] bool makes_way() const { return makes_way_; }

private:
    /// Carries out the next command, if one comes within `timeout`. One for another process is passed over.
    void answer(zmq::socket_t& socket, std::chrono::milliseconds timeout);
    void execute(const Value& request, Value& reply);
    void steer_run(const Value& request);
    /// A command to a module that is held up for a second waits, and the answer says so.
    Value send_to_modules(const Value& request);
    /// If they `exist`, it opens the rings and status blocks that an earlier node has made.
    void allocate(const Value& specs, bool exist);
    /// Takes the place of a node that has died, and its part in the run.
    void rejoin(const Value& request);
    void connect();
    void prepare(const Value& request);
    LinkEnds& link_ends();
    void give_all(ModuleHost::Order order);
    bool wind_up(zmq::socket_t& socket);
    /// Answers meanwhile: the modules may be waiting for others, and those for the controller's next command.
    bool wait_until_inactive(zmq::socket_t& socket, Duration patience);
    /// Modules of one process share a mapping.
    const std::shared_ptr<Ring>& ring_of(const std::string& module);
    Doorbell* doorbell_of(const std::string& module);

    Workspace workspace_;
    std::uint32_t number_;
    const Registry& registry_;
    std::map<std::string, std::shared_ptr<Ring>> rings_;
    std::map<std::string, std::shared_ptr<Status>> statuses_;
    std::optional<LinkEnds> link_ends_;
    std::map<std::string, std::unique_ptr<ModuleHost>> hosts_;
    bool shutting_down_ = false;
    bool makes_way_ = false;
    bool is_quitting_ = false;
};

}  // namespace daqling
