#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <zmq.hpp>

#include "daqling_core/link/keys.hpp"
#include "daqling_core/link/link_settings.hpp"
#include "daqling_core/platform/file.hpp"

namespace daqling {

/// A socket to one peer. Of the two, one listens and the other connects, and does so again whenever it has to.
struct PeerSocket {
    zmq::socket_t socket;
    std::string endpoint;  ///< At which it listens. Empty if it connects.
    std::string route;     ///< Of one that listens: the connection on which its peer last spoke.
};

struct SocketTerms {
    bool encrypts = true;
    std::uint64_t largest_message = 0;  ///< A larger one ends the connection.
};

/// Makes the sockets of one process to other hosts, and admits only peers that have the keys. It outlives them.
class Exchange {
public:
    explicit Exchange(Keys keys, int io_threads = 1);
    Exchange(const Exchange&) = delete;
    Exchange& operator=(const Exchange&) = delete;
    ~Exchange();

    /// `address` is numeric.
    [[nodiscard]] PeerSocket listen(const std::string& address, PortRange ports, SocketTerms terms);
    /// With other `keys` than its own, if the peer has those.
    [[nodiscard]] PeerSocket connect(const std::string& endpoint, SocketTerms terms, const Keys* keys = nullptr);

    /// Calls `wake`, on the exchange's thread, when there may be news for a socket that has none now. It does that
    /// once, and never after `forget`.
    void watch(PeerSocket& peer, const std::function<void()>& wake);
    void forget(PeerSocket& peer);

private:
    zmq::socket_t make_socket(zmq::socket_type type, SocketTerms terms, bool is_ipv6);
    void attend();
    void judge_visitor();
    void wake_watchers();

    Keys keys_;
    zmq::context_t context_;
    zmq::socket_t door_;
    File epoll_;
    std::mutex mutex_;
    std::map<int, std::function<void()>> watchers_;
    std::thread thread_;
};

}  // namespace daqling
