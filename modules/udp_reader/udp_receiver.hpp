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
///
/// While datagrams keep to one size, it has the kernel put them straight where they will lie in the ring. Each message
/// also has a buffer of its own behind those places, so that a wrong guess costs only a copy.
class UdpReceiver : public Receiver {
public:
    UdpReceiver(const std::vector<int>& sockets, Burst& burst);

    bool receive(Duration now) override;
    [[nodiscard]] bool can_use_room() const override { return true; }
    void wait(Duration longest) override;

private:
    static constexpr std::size_t messages = 32;
    static constexpr std::size_t longest_train = 128;
    /// More than any datagram, or any train of them that the kernel has merged, so none is ever cut. The odd page keeps
    /// the buffers from falling on the same lines of the cache.
    static constexpr std::size_t message_bytes = (512U << 10U) + page_bytes;

    struct Slot {
        sockaddr_in6 sender;
        alignas(cmsghdr) std::array<std::byte, CMSG_SPACE(sizeof(int))> control;
    };

    /// How the next messages are laid out.
    struct Guess {
        std::size_t messages = 0;
        std::size_t places = 0;  ///< In the ring, for each message.
    };

    bool receive_from(int socket);
    Guess lay_out();
    /// Returns whether all came as guessed.
    bool learn_from(std::size_t count, const Guess& guess);
    void take_out_of_ring(std::size_t index, const Guess& guess);
    [[nodiscard]] std::byte* buffer(std::size_t index) const { return memory_.data() + index * message_bytes; }

    Burst& burst_;
    std::vector<pollfd> sockets_;
    std::size_t next_ = 0;
    Mapping memory_{messages * message_bytes};
    std::array<Slot, messages> slots_{};
    std::array<mmsghdr, messages> headers_{};
    std::array<iovec, std::max(2 * messages, longest_train + 1)> parts_{};
    std::size_t usual_bytes_ = 0;
    bool is_steady_ = false;
    /// For so many more calls, it expects trains of datagrams.
    std::size_t expects_trains_ = 0;
};

}  // namespace daqling
