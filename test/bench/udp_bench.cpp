#include "modules/packet_path/endpoint.hpp"
#include "test/bench/reception.hpp"

namespace daqling::bench {
namespace {

constexpr const char* loopback = "127.0.0.1";

/// With port 0, it gets a free one.
File bound_socket(std::uint16_t& port) {
    File socket = File::adopt(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), loopback);
    sockaddr_in6 address = to_socket_address({IpAddress::read(loopback), port});
    socklen_t size = sizeof address;
    if (::bind(socket.descriptor(), reinterpret_cast<sockaddr*>(&address), size) != 0 ||
        ::getsockname(socket.descriptor(), reinterpret_cast<sockaddr*>(&address), &size) != 0) {
        throw Error{"cannot listen on loopback: {}", system_message()};
    }
    port = to_endpoint(address).port;
    return socket;
}

void receive_one_by_one(Reception& turn, std::uint16_t port) {
    const File socket = bound_socket(port);
    const int buffer = 32 << 20;  // As the reader asks for it.
    if (::setsockopt(socket.descriptor(), SOL_SOCKET, SO_RCVBUFFORCE, &buffer, sizeof buffer) != 0) {
        ::setsockopt(socket.descriptor(), SOL_SOCKET, SO_RCVBUF, &buffer, sizeof buffer);
    }
    turn.receive_with([&] {
        sockaddr_in6 sender{};
        socklen_t size = sizeof sender;
        if (::recvfrom(socket.descriptor(), turn.place(), packet_bytes, MSG_TRUNC, reinterpret_cast<sockaddr*>(&sender),
                       &size) != packet_bytes) {
            throw Error{"recvfrom got no whole packet"};
        }
        turn.keep(packet_bytes);
    });
}

}  // namespace

void bench_udp(const Options& options) {
    std::uint16_t port = 0;
    bound_socket(port);
    const auto contestant = [&](bool is_product) {
        return [&, is_product] {
            Reception turn{options};
            const auto receiver = [&] {
                is_product ? turn.receive_through("udp_reader", Value::object({{"port", port}}))
                           : receive_one_by_one(turn, port);
            };
            return turn.run([&] { send_trains(turn, loopback, port); }, receiver).gigabytes_per_cpu_second;
        };
    };
    hold_contest("udp_reader on loopback, 7200 B", "GB/CPU s",
                 {{"udp_reader", contestant(true)}, {"recvfrom", contestant(false), 1.5}}, options);
}

}  // namespace daqling::bench
