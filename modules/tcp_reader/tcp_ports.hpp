#pragma once

#include <optional>
#include <string>

#include "daqling_core/platform/clock.hpp"
#include "daqling_core/platform/file.hpp"
#include "modules/packet_path/endpoint.hpp"

// The two ways to get a TCP stream. Neither blocks.

namespace daqling {

/// As "10.0.0.3 port 6006".
std::string address_and_port(const Endpoint& endpoint);

struct TcpStream {
    File socket;
    Endpoint peer;
};

class Listener {
public:
    explicit Listener(const Endpoint& endpoint);

    [[nodiscard]] int descriptor() const { return socket_.descriptor(); }
    [[nodiscard]] bool has_waiting_client() const;
    [[nodiscard]] std::optional<TcpStream> accept() const;

private:
    File socket_;
};

/// Keeps trying to connect to one server.
class Dialer {
public:
    explicit Dialer(const Endpoint& server) : server_{server} {}

    [[nodiscard]] const Endpoint& server() const { return server_; }
    /// Of the attempt that is under way, which turns writable when it is decided; else -1.
    [[nodiscard]] int descriptor() const { return attempt_.descriptor(); }
    [[nodiscard]] bool is_connected() const { return connected_; }
    /// The `errno` of the last attempt that failed.
    [[nodiscard]] int error() const { return error_; }

    /// Begins an attempt, if it is time for one.
    void dial(Clock::time_point now);
    /// The stream, once an attempt has got through. It then dials no more until `hang_up`.
    std::optional<TcpStream> answer();
    void hang_up() { connected_ = false; }

private:
    Endpoint server_;
    File attempt_;
    std::optional<Clock::time_point> dialed_at_;
    bool connected_ = false;
    int error_ = ETIMEDOUT;
};

}  // namespace daqling
