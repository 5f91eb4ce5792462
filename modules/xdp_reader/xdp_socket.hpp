#pragma once

#include <xdp/xsk.h>

#include <memory>
#include <string>
#include <vector>

#include "daqling_core/platform/memory.hpp"
#include "modules/packet_path/burst.hpp"

namespace daqling {

/// The AF_XDP socket of one queue, with the memory into which it receives.
class XdpSocket {
public:
    static constexpr std::uint32_t buffer_bytes = 4096;
    /// The longest MTU that surely fits one buffer, beside what the kernel and the driver keep there.
    static constexpr std::uint32_t single_buffer_mtu = 3000;

    struct Options {
        std::uint32_t buffers = 0;  ///< A power of two.
        bool zero_copy = false;
        bool multi_buffer = true;
        bool busy_poll = false;
    };

    /// Throws `std::system_error` if the socket cannot be bound in that way, and `Error` if it cannot be made at all.
    XdpSocket(const std::string& interface, std::uint32_t queue, const Options& options);
    XdpSocket(const XdpSocket&) = delete;
    XdpSocket& operator=(const XdpSocket&) = delete;

    [[nodiscard]] int descriptor() const { return ::xsk_socket__fd(socket_.get()); }

    /// A burst of whole frames. They stay valid until `release`, which must come before the next call.
    std::span<const Pieces> receive();
    void release();
    /// The frames that found no room, since the last call.
    std::uint64_t new_drops();

private:
    /// More than the pieces of any frame.
    static constexpr std::uint32_t burst_buffers = 64;

    Mapping memory_;
    bool busy_poll_;
    xsk_ring_prod free_{};
    xsk_ring_cons sent_{};
    xsk_ring_cons received_{};
    std::unique_ptr<xsk_umem, int (*)(xsk_umem*)> region_{nullptr, ::xsk_umem__delete};
    std::unique_ptr<xsk_socket, void (*)(xsk_socket*)> socket_{nullptr, ::xsk_socket__delete};
    std::vector<Bytes> pieces_;
    std::vector<Pieces> frames_;
    std::uint64_t drops_counted_ = 0;
};

}  // namespace daqling
