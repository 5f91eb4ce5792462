#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <array>
#include <functional>
#include <span>
#include <vector>

#include "daqling_core/platform/memory.hpp"
#include "modules/packet_path/endpoint.hpp"

namespace daqling {

/// A bound UDP socket.
class UdpPort {
public:
    /// With a multicast address it joins that group, on `interface` if that is not empty.
    UdpPort(const Endpoint& endpoint, const std::string& interface, std::uint64_t buffer_bytes);

    [[nodiscard]] int descriptor() const { return socket_.descriptor(); }
    /// The receive buffer as granted, in the measure in which it is asked for.
    [[nodiscard]] std::uint64_t buffer_bytes() const;
    /// How often the kernel has dropped something for this socket. It wraps.
    [[nodiscard]] std::uint32_t kernel_drops() const;

private:
    void join(const IpAddress& group, const std::string& interface) const;

    File socket_;
};

/// Takes datagrams from sockets, many in a system call.
class UdpBurst {
public:
    using Visit = std::function<void(std::span<const std::byte> payload, const Endpoint& sender)>;

    UdpBurst();

    /// Visits the datagrams that are waiting, up to a burst of them, and returns their number.
    std::size_t receive(const UdpPort& port, const Visit& visit);

private:
    static constexpr std::size_t messages = 16;
    /// More than any datagram, or any train of them that the kernel has merged, so none is ever cut.
    static constexpr std::size_t message_bytes = 512U << 10U;

    struct Slot {
        sockaddr_in6 sender;
        iovec buffer;
        alignas(cmsghdr) std::array<std::byte, CMSG_SPACE(sizeof(int))> control;
    };

    Mapping memory_;
    std::array<Slot, messages> slots_{};
    std::array<mmsghdr, messages> headers_{};
};

}  // namespace daqling
