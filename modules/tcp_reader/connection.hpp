#pragma once

#include "modules/tcp_reader/packet_cutter.hpp"
#include "modules/tcp_reader/tcp_ports.hpp"

namespace daqling {

/// An open TCP stream, and what has been read of it. It never blocks, and reads only what it has been allowed to.
class Connection {
public:
    Connection(TcpStream stream, const PacketFormat& format, std::uint32_t largest);

    [[nodiscard]] int descriptor() const { return stream_.socket.descriptor(); }
    [[nodiscard]] const Endpoint& peer() const { return stream_.peer; }
    [[nodiscard]] const PacketCutter& packets() const { return packets_; }

    /// Lets it read until it finds the socket empty.
    void allow_all() { allowance_ = std::numeric_limits<std::size_t>::max(); }
    /// Lets it read what the socket holds now and no more, so that a fast sender cannot keep it reading.
    void allow_waiting();
    /// Reads if it has to, and returns whether `packets().front()` is a packet.
    bool fetch();
    void pop() { packets_.pop(); }

    /// The bytes that the socket holds.
    [[nodiscard]] std::size_t unread_bytes() const;
    /// Whether no packet will come from it any more.
    [[nodiscard]] bool is_over() const { return closed_ || packets_.impossible_length(); }
    /// The `errno` with which it broke, or 0.
    [[nodiscard]] int error() const { return error_; }

    /// For the reader, to decide whose turn it is: the time or the number of the last packet that it took.
    std::uint64_t last_mark = 0;

private:
    TcpStream stream_;
    PacketCutter packets_;
    std::size_t allowance_ = 0;
    bool closed_ = false;
    int error_ = 0;
};

}  // namespace daqling
