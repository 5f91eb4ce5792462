#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "daqling_core/link/keys.hpp"
#include "daqling_core/link/link_settings.hpp"
#include "daqling_core/module/registry.hpp"

namespace daqling {

/// Stands for a controller on one of its hosts, from one launch of the processes to their end.
///
/// It listens for the controller, and a thread of its own relays what is said to and by the nodes, with their gauges
/// and logs. Requests that it does not know, such as to launch the nodes, are for its owner. Any thread may call any
/// method.
class Agent {
public:
    struct Request {
        std::uint64_t id = 0;
        Value body;
    };

    struct Process {
        std::string name;
        std::vector<std::string> command;
        bool is_restartable = false;
    };

    Agent(const Keys& keys, const std::string& address, PortRange ports, Registry registry,
          const std::filesystem::path& shared_memory = "/dev/shm");
    Agent(const Agent&) = delete;
    Agent& operator=(const Agent&) = delete;
    ~Agent();

    [[nodiscard]] const std::string& endpoint() const;
    [[nodiscard]] const std::filesystem::path& workspace() const;
    /// To be launched, once the controller has sent the plan.
    [[nodiscard]] std::vector<Process> processes() const;

    /// Returns at once if it is dismissed.
    std::optional<Request> next_request(Duration timeout);
    /// `body` is an object. With an "error" in it, it is a refusal.
    void answer(std::uint64_t id, Value body);

    /// Whether the controller has no more use for it.
    [[nodiscard]] bool is_dismissed() const;
    /// The controller's, once that has been heard.
    [[nodiscard]] std::optional<Duration> patience() const;
    /// How long the controller has not been heard.
    [[nodiscard]] Duration quiet_for() const;

    /// Tells the controller why the nodes are about to end: words that follow "was lost, as".
    void announce_leaving(const std::string& why);
    /// For when the nodes are gone. Writes the report of a run that is still open, removes the workspace, and says
    /// goodbye.
    void release();

private:
    class Service;

    std::unique_ptr<Service> service_;
};

}  // namespace daqling
