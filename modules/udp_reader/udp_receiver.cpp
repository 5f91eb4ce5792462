#include "modules/udp_reader/udp_receiver.hpp"

#include <netinet/udp.h>

namespace daqling {
namespace {

std::size_t segment_bytes(msghdr& message, std::size_t length) {
    const cmsghdr* control = CMSG_FIRSTHDR(&message);
    int size = 0;
    if (control != nullptr && control->cmsg_level == SOL_UDP && control->cmsg_type == UDP_GRO) {
        std::memcpy(&size, CMSG_DATA(control), sizeof size);
    }
    return size > 0 ? static_cast<std::size_t>(size) : length;
}

}  // namespace

UdpReceiver::UdpReceiver(const std::vector<int>& sockets, Burst& burst) : burst_{burst} {
    for (const int socket : sockets) {
        sockets_.push_back({.fd = socket, .events = POLLIN});
    }
}

bool UdpReceiver::receive(Duration /*now*/) {
    if (sockets_.size() == 1) {
        return receive_from(sockets_.front().fd);
    }
    // Each socket that was ready gets its turn before any gets another.
    for (int round = 0; round < 2; ++round) {
        while (next_ < sockets_.size()) {
            if (const pollfd& socket = sockets_[next_++]; socket.revents != 0 && receive_from(socket.fd)) {
                return true;
            }
        }
        wait({});
    }
    return false;
}

void UdpReceiver::wait(Duration longest) {
    ::poll(sockets_.data(), sockets_.size(), static_cast<int>(longest / std::chrono::milliseconds{1}));
    next_ = 0;
}

bool UdpReceiver::receive_from(int socket) {
    for (std::size_t index = 0; index < messages; ++index) {
        Slot& slot = slots_[index];
        slot.buffer = {memory_.data() + index * message_bytes, message_bytes};
        headers_[index].msg_hdr = {
            &slot.sender, sizeof slot.sender, &slot.buffer, 1, slot.control.data(), slot.control.size(), 0};
    }
    const int count = ::recvmmsg(socket, headers_.data(), messages, 0, nullptr);
    if (count < 0 && errno != EAGAIN && errno != EINTR) {
        throw Error{"cannot receive: {}", system_message()};
    }
    for (std::size_t index = 0; static_cast<int>(index) < count; ++index) {
        Bytes rest = memory_.bytes().subspan(index * message_bytes, headers_[index].msg_len);
        const std::size_t segment = segment_bytes(headers_[index].msg_hdr, rest.size());
        const Endpoint sender = to_endpoint(slots_[index].sender);
        do {
            const std::size_t length = std::min(segment, rest.size());
            burst_.packets.push_back({{rest.first(length)}, sender});
            rest = rest.subspan(length);
        } while (!rest.empty());
    }
    return count > 0;
}

}  // namespace daqling
