#pragma once

#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <optional>

#include "daqling_core/platform/file.hpp"
#include "modules/packet_path/endpoint.hpp"

namespace daqling {

/// A UDP socket for short exchanges.
class DatagramSocket {
public:
    enum class Role : std::uint8_t {
        listens,   ///< At the endpoint.
        connects,  ///< To the endpoint, and hears nobody else.
    };

    DatagramSocket(const Endpoint& endpoint, Role role) {
        const std::string name = fmt::format("{} port {}", endpoint.address.text(), endpoint.port);
        const sockaddr_in6 address = to_socket_address(endpoint);
        socket_ = File::adopt(::socket(address.sin6_family, SOCK_DGRAM | SOCK_CLOEXEC, 0), name);
        const auto attach = role == Role::listens ? ::bind : ::connect;
        if (descriptor() < 0 ||
            attach(descriptor(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
            throw Error{"cannot {} {}: {}", role == Role::listens ? "listen on" : "reach", name, system_message()};
        }
        const int asked = 16 << 20;  // The kernel cuts it to net.core.rmem_max.
        ::setsockopt(descriptor(), SOL_SOCKET, SO_RCVBUF, &asked, sizeof asked);
    }

    [[nodiscard]] int descriptor() const { return socket_.descriptor(); }
    [[nodiscard]] std::string name() const { return socket_.path().string(); }

    /// How many datagrams of this size can wait to be received.
    [[nodiscard]] std::size_t room_for(std::size_t bytes) const {
        int granted = 0;
        socklen_t size = sizeof granted;
        ::getsockopt(descriptor(), SOL_SOCKET, SO_RCVBUF, &granted, &size);
        // The kernel rounds a datagram's memory up to a power of two, and takes back a quarter of the buffer at a time.
        return static_cast<std::size_t>(granted) / 4 * 3 / (2 * bytes + 2048);
    }

    /// A datagram that cannot be sent is like one that is lost on the way, so that is no error.
    void send(std::span<const std::byte> head, std::span<const std::byte> tail,
              const sockaddr_in6* to = nullptr) const {
        std::array parts{iovec{const_cast<std::byte*>(head.data()), head.size()},
                         iovec{const_cast<std::byte*>(tail.data()), tail.size()}};
        const msghdr message{const_cast<sockaddr_in6*>(to), to != nullptr ? socklen_t{sizeof *to} : 0, parts.data(),
                             parts.size()};
        // A refusal is that of an earlier datagram, from before the other end listened.
        if (::sendmsg(descriptor(), &message, 0) < 0 && errno == ECONNREFUSED) {
            ::sendmsg(descriptor(), &message, 0);
        }
    }

    /// Never waits. Returns the datagram's whole length, which may be more than was kept of it.
    std::optional<std::size_t> receive(std::span<std::byte> into, sockaddr_in6* from = nullptr) const {
        socklen_t size = sizeof(sockaddr_in6);
        const auto length = ::recvfrom(descriptor(), into.data(), into.size(), MSG_DONTWAIT | MSG_TRUNC,
                                       reinterpret_cast<sockaddr*>(from), from != nullptr ? &size : nullptr);
        return length < 0 ? std::nullopt : std::optional{static_cast<std::size_t>(length)};
    }

private:
    File socket_;
};

}  // namespace daqling
