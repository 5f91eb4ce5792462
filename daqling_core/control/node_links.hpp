#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "daqling_core/control/site.hpp"

namespace daqling {

/// The controller's end of the command sockets. Nodes are known by their index in `names`.
class NodeLinks {
public:
    NodeLinks(std::vector<std::string> names, NodePost& post)
        : names_{std::move(names)}, post_{post}, pids_(names_.size()) {}

    /// Waits up to `timeout` for all nodes to have said hello. Returns the names of those that have not.
    std::vector<std::string> await_hellos(Duration timeout);
    /// 0 until the node has said hello.
    [[nodiscard]] int pid(std::size_t node) const { return pids_.at(node); }
    /// It stays dead until its successor is adopted.
    [[nodiscard]] bool has_died(std::size_t node) const;
    [[nodiscard]] std::string loss_of_host(std::size_t node) const { return post_.loss_of_host(node); }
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
    /// refused it, missed the deadline, or died and is not in `may_die`. What nodes have to say besides goes into
    /// `answers`.
    [[nodiscard]] std::vector<std::string> ask(const std::string& command, std::map<std::size_t, Value> arguments,
                                               Duration timeout, Value::List* answers = nullptr,
                                               const std::set<std::size_t>& may_die = {});
    [[nodiscard]] std::vector<std::string> ask_all(const std::string& command, Duration timeout,
                                                   const Value& arguments = Value::object());
    /// Sends `command` to all, and waits for nobody. Its effect shows in the modules' status.
    void tell_all(const std::string& command);
    void tell(std::size_t node, const std::string& command, Value arguments = Value::object());

private:
    void send(std::size_t node, const std::string& command, Value arguments);
    /// Why a node will not answer, or else that it has `missed` its time. Empty if it may yet answer.
    [[nodiscard]] std::string explain_silence(std::size_t node, const std::string& command,
                                              std::optional<Duration> missed) const;
    /// Deals with a hello. Returns whether the letter is for the caller.
    bool open(const Letter& letter);

    std::vector<std::string> names_;
    NodePost& post_;
    std::vector<int> pids_;
    std::map<std::size_t, int> successors_;  ///< Their pids.
    std::map<std::size_t, std::string> refusals_;
    std::uint64_t last_id_ = 0;
};

}  // namespace daqling
