#include "modules/tcp_reader/tcp_ports.hpp"

#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <utility>

namespace daqling {
namespace {

constexpr Duration between_attempts = std::chrono::milliseconds{200};
/// Left alone, the kernel would repeat its request at ever longer intervals, and be late for a board that has booted.
constexpr Duration longest_attempt = std::chrono::seconds{3};

void set_option(const File& socket, int level, int name, int value) {
    ::setsockopt(socket.descriptor(), level, name, &value, sizeof value);
}

/// Accepted sockets inherit the options.
File make_socket(const Endpoint& endpoint) {
    const int family = to_socket_address(endpoint).sin6_family;
    const std::string name = address_and_port(endpoint);
    File socket = File::adopt(::socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), name);
    if (socket.descriptor() < 0) {
        throw Error{"cannot make a socket for {}: {}", name, system_message()};
    }
    // A reader sends nothing, so without probes it would never learn that a board has lost power.
    set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, 5);
    set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, 5);
    set_option(socket, IPPROTO_TCP, TCP_KEEPCNT, 5);
    return socket;
}

bool is_ready(const File& socket, short events) {
    pollfd entry{.fd = socket.descriptor(), .events = events};
    return ::poll(&entry, 1, 0) > 0;
}

/// While nobody listens on a local port, the kernel may pick that very port to connect from.
bool is_connected_to_itself(const File& socket, const Endpoint& server) {
    sockaddr_in6 own{};
    socklen_t size = sizeof own;
    return ::getsockname(socket.descriptor(), reinterpret_cast<sockaddr*>(&own), &size) == 0 &&
           to_endpoint(own) == server;
}

}  // namespace

std::string address_and_port(const Endpoint& endpoint) {
    return fmt::format("{} port {}", endpoint.address.text(), endpoint.port);
}

Listener::Listener(const Endpoint& endpoint) : socket_{make_socket(endpoint)} {
    set_option(socket_, SOL_SOCKET, SO_REUSEADDR, 1);  // Connections of an earlier system linger for a minute.
    const sockaddr_in6 address = to_socket_address(endpoint);
    if (::bind(descriptor(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
        ::listen(descriptor(), SOMAXCONN) != 0) {
        const int code = errno;
        throw Error{
            "cannot listen on {}: {}{}", address_and_port(endpoint), system_message(code),
            code == EADDRNOTAVAIL ? R"(. "address" must be one of this host's own, unless "connect" is true)" : ""};
    }
}

bool Listener::has_waiting_client() const { return is_ready(socket_, POLLIN); }

std::optional<TcpStream> Listener::accept() const {
    sockaddr_in6 address{};
    socklen_t size = sizeof address;
    const int client =
        ::accept4(descriptor(), reinterpret_cast<sockaddr*>(&address), &size, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (client >= 0) {
        return TcpStream{File::adopt(client, socket_.path()), to_endpoint(address)};
    }
    if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM) {
        throw Error{"cannot accept a client on {}: {}", socket_.path().string(), system_message()};
    }
    return std::nullopt;  // None waits, or it has gone again.
}

void Dialer::dial(Clock::time_point now) {
    if (connected_ || (dialed_at_ && now - *dialed_at_ < (descriptor() < 0 ? between_attempts : longest_attempt))) {
        return;
    }
    error_ = descriptor() < 0 ? error_ : ETIMEDOUT;
    dialed_at_ = now;
    attempt_ = make_socket(server_);
    const sockaddr_in6 address = to_socket_address(server_);
    if (::connect(descriptor(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 &&
        errno != EINPROGRESS) {
        error_ = errno;
        attempt_ = {};
    }
}

std::optional<TcpStream> Dialer::answer() {
    if (descriptor() < 0 || !is_ready(attempt_, POLLOUT)) {
        return std::nullopt;
    }
    File socket = std::exchange(attempt_, {});
    int code = 0;
    socklen_t size = sizeof code;
    ::getsockopt(socket.descriptor(), SOL_SOCKET, SO_ERROR, &code, &size);
    if (code != 0 || is_connected_to_itself(socket, server_)) {
        error_ = code != 0 ? code : ECONNREFUSED;
        return std::nullopt;
    }
    connected_ = true;
    return TcpStream{std::move(socket), server_};
}

}  // namespace daqling
