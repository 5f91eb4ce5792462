#pragma once

// How other processes of the same user talk to a system's controller: JSON over a ZeroMQ socket in its workspace.

#include <filesystem>
#include <functional>
#include <future>
#include <list>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "daqling_core/config/value.hpp"
#include "daqling_core/platform/clock.hpp"
#include "daqling_core/platform/file.hpp"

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

/// Answers each request on a thread of its own, and tells its client meanwhile that it is at work. It never waits for
/// a client.
class ClientServer {
public:
    /// What it throws reaches the client.
    using Handler = std::function<Value(const Value& request)>;

    ClientServer(const std::filesystem::path& workspace, const std::string& name, Handler handler);
    ClientServer(const ClientServer&) = delete;
    ClientServer& operator=(const ClientServer&) = delete;
    /// Answers the requests that it has begun.
    ~ClientServer();

private:
    struct Request {
        std::string client;
        std::future<std::string> answer;
        std::jthread worker;
    };

    void serve(const std::stop_token& token) noexcept;
    void take_request();
    void tell(const std::string& client, const std::string& text);
    void wake() const;
    [[nodiscard]] Value answer(std::string text) const;

    Handler handler_;
    std::unique_ptr<zmq::context_t> context_;
    std::unique_ptr<zmq::socket_t> socket_;
    File wake_up_;
    std::list<Request> requests_;
    std::jthread thread_;
};

/// This user's systems, by name. It needs no answer from any of them.
std::vector<SystemAddress> find_systems(const std::filesystem::path& shared_memory = "/dev/shm");

/// Returns the system's answer to `request`, which is an object. Throws `ConfigError` if the request is wrong, and
/// `Error` if it fails or the system gives no sign of life for `timeout`. A request that has not been begun by then
/// never is. `while_waiting` is called several times a second, and may throw to give up.
Value ask_system(const SystemAddress& system, Value request, Duration timeout,
                 const std::function<void()>& while_waiting = {});

}  // namespace daqling
