#pragma once

// How other processes of the same user talk to a system's controller: JSON over a ZeroMQ socket in its workspace.

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "daqling_core/config/value.hpp"
#include "daqling_core/platform/clock.hpp"

namespace zmq {
class context_t;
class socket_t;
}  // namespace zmq

namespace daqling {

/// A system that takes requests.
struct SystemAddress {
    std::string name;
    int pid = 0;  ///< Of its controller.
    std::filesystem::path workspace;
};

/// Answers requests, one at a time, on a thread of its own. It never waits for a client.
class ClientServer {
public:
    /// What it throws reaches the client.
    using Handler = std::function<Value(const Value& request)>;

    ClientServer(const std::filesystem::path& workspace, const std::string& name, Handler handler);
    ClientServer(const ClientServer&) = delete;
    ClientServer& operator=(const ClientServer&) = delete;
    ~ClientServer();

private:
    void serve() noexcept;
    [[nodiscard]] Value answer(std::string text) const;

    Handler handler_;
    std::unique_ptr<zmq::context_t> context_;
    std::unique_ptr<zmq::socket_t> socket_;
    std::thread thread_;
};

/// This user's systems, by name. It needs no answer from any of them.
std::vector<SystemAddress> find_systems(const std::filesystem::path& shared_memory = "/dev/shm");

/// Returns the system's answer to `request`, which is an object. Throws `ConfigError` if the request is wrong, and
/// `Error` if it fails or takes longer than `timeout`. A request that has not been begun by then never is.
Value ask_system(const SystemAddress& system, Value request, Duration timeout);

}  // namespace daqling
