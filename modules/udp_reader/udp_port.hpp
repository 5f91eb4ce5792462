#pragma once

#include "daqling_core/platform/file.hpp"
#include "modules/packet_path/endpoint.hpp"

namespace daqling {

/// A bound UDP socket.
class UdpPort {
public:
    struct Options {
        std::string interface;  ///< For a multicast group, which it joins, or a link-local address.
        std::uint64_t buffer_bytes = 0;
        bool shared = false;  ///< The kernel deals senders to the sockets that share a port.
        bool busy_poll = false;
    };

    UdpPort(const Endpoint& endpoint, const Options& options);

    [[nodiscard]] int descriptor() const { return socket_.descriptor(); }
    /// The receive buffer as granted, in the measure in which it is asked for.
    [[nodiscard]] std::uint64_t buffer_bytes() const;
    /// How often the kernel has dropped something for this socket since the last call.
    std::uint32_t new_drops();

private:
    void join(const IpAddress& group, const std::string& interface) const;

    File socket_;
    std::uint32_t drops_counted_ = 0;
};

}  // namespace daqling
