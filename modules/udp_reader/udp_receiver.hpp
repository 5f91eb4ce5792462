#pragma once

#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <vector>

#include "daqling_core/platform/memory.hpp"
#include "modules/packet_path/device.hpp"

namespace daqling {

/// Takes datagrams from some sockets, many in a system call.
class UdpReceiver : public Receiver {
public:
    UdpReceiver(const std::vector<int>& sockets, Burst& burst);

    bool receive(Duration now) override;
    void wait(Duration longest) override;

private:
    static constexpr std::size_t messages = 16;
    /// More than any datagram, or any train of them that the kernel has merged, so none is ever cut. The odd page keeps
    /// the buffers from falling on the same lines of the cache.
    static constexpr std::size_t message_bytes = (512U << 10U) + page_bytes;

    struct Slot {
        sockaddr_in6 sender;
        iovec buffer;
        alignas(cmsghdr) std::array<std::byte, CMSG_SPACE(sizeof(int))> control;
    };

    bool receive_from(int socket);

    Burst& burst_;
    std::vector<pollfd> sockets_;
    std::size_t next_ = 0;
    Mapping memory_{messages * message_bytes};
    std::array<Slot, messages> slots_{};
    std::array<mmsghdr, messages> headers_{};
};

}  // namespace daqling
