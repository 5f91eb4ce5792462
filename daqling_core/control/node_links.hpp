#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "daqling_core/config/value.hpp"
#include "daqling_core/node/workspace.hpp"
#include "daqling_core/platform/clock.hpp"

namespace zmq {
class context_t;
class socket_t;
}  // namespace zmq

namespace daqling {

/// The controller's end of the command sockets. Nodes are known by their index in `names`.
class NodeLinks {
public:
    NodeLinks(std::string endpoint, std::vector<std::string> names, const Workspace& workspace);
    NodeLinks(const NodeLinks&) = delete;
    NodeLinks& operator=(const NodeLinks&) = delete;
    ~NodeLinks();

    [[nodiscard]] const std::string& endpoint() const { return endpoint_; }
    [[nodiscard]] zmq::context_t& context() const { return *context_; }

    /// Starts afresh with other nodes. Those that there were must be gone.
    void reset(std::vector<std::string> names);
    /// Waits up to `timeout` for all nodes to have said hello. Returns the names of those that have not.
    std::vector<std::string> await_hellos(Duration timeout);
    /// 0 until the node has said hello.
    [[nodiscard]] int pid(std::size_t node) const { return pids_.at(node); }
    /// It stays dead until its successor is adopted.
    [[nodiscard]] bool has_died(std::size_t node) const;
    /// Returns false for a node that is dead already, or a thread of this process.
    [[nodiscard]] bool kill(std::size_t node) const;
    /// Takes in what nodes have sent, and does not wait.
    void listen();
    /// Whether a new node has said hello in its place.
    [[nodiscard]] bool has_successor(std::size_t node) const { return successors_.contains(node); }
    void adopt_successor(std::size_t node);
    /// Why the node has refused a command that nobody waited for. Else empty.
    [[nodiscard]] std::string last_refusal(std::size_t node) const;

    /// Sends `command` to each node in `arguments`, and waits for the answers. Returns a line for each node that
    /// refused it, died, or missed the deadline. What nodes have to say besides goes into `answers`.
    [[nodiscard]] std::vector<std::string> ask(const std::string& command, std::map<std::size_t, Value> arguments,
                                               Duration timeout, Value::List* answers = nullptr);
    [[nodiscard]] std::vector<std::string> ask_all(const std::string& command, Duration timeout,
                                                   const Value& arguments = Value::object());
    /// Sends `command` to all, and waits for nobody. Its effect shows in the modules' status.
    void tell_all(const std::string& command);
    void tell(std::size_t node, const std::string& command, Value arguments = Value::object());

private:
    struct Message {
        std::size_t node = 0;
        Value body;
    };

    void send(std::size_t node, const std::string& command, Value arguments);
    /// Waits a few milliseconds at most. Hellos are dealt with here.
    std::optional<Message> receive();

    std::string endpoint_;
    std::vector<std::string> names_;
    const Workspace& workspace_;
    std::vector<int> pids_;
    std::map<std::size_t, int> successors_;  ///< Their pids.
    std::map<std::size_t, std::string> refusals_;
    std::unique_ptr<zmq::context_t> context_;
    std::unique_ptr<zmq::socket_t> socket_;
    std::uint64_t last_id_ = 0;
};

}  // namespace daqling
