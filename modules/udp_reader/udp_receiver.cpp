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

UdpReceiver::Guess UdpReceiver::lay_out() {
    const std::size_t stride = record_stride(usual_bytes_);
    const std::size_t places = is_steady_ ? (burst_.room.size() + sizeof(Header)) / stride : 0;
    Guess guess{messages, 0};
    if (places > 0) {
        // A train's length is not known beforehand, so nothing can be placed behind one.
        guess = expects_trains_ > 0 ? Guess{1, std::min(places, longest_train)} : Guess{std::min(places, messages), 1};
    }
    iovec* part = parts_.data();
    for (std::size_t index = 0; index < guess.messages; ++index) {
        Slot& slot = slots_[index];
        headers_[index].msg_hdr = {&slot.sender,        sizeof slot.sender,  part, guess.places + 1,
                                   slot.control.data(), slot.control.size(), 0};
        for (std::size_t place = 0; place < guess.places; ++place) {
            *part++ = {&burst_.room[(index + place) * stride], usual_bytes_};
        }
        const std::size_t placed = guess.places * usual_bytes_;
        *part++ = {buffer(index) + placed, message_bytes - placed};
    }
    return guess;
}

bool UdpReceiver::receive_from(int socket) {
    const Guess guess = lay_out();
    const int result = ::recvmmsg(socket, headers_.data(), static_cast<unsigned>(guess.messages), 0, nullptr);
    if (result < 0 && errno != EAGAIN && errno != EINTR) {
        throw Error{"cannot receive: {}", system_message()};
    }
    if (result <= 0) {
        return false;
    }
    const auto count = static_cast<std::size_t>(result);
    burst_.in_room = learn_from(count, guess);
    for (std::size_t index = 0; index < count; ++index) {
        msghdr& message = headers_[index].msg_hdr;
        if (!burst_.in_room) {
            take_out_of_ring(index, guess);
        }
        const std::size_t length = headers_[index].msg_len;
        const std::size_t segment = std::max<std::size_t>(1, segment_bytes(message, length));
        const Endpoint sender = to_endpoint(slots_[index].sender);
        for (std::size_t number = 0; number == 0 || number * segment < length; ++number) {
            const auto* bytes = burst_.in_room ? static_cast<const std::byte*>(message.msg_iov[number].iov_base)
                                               : buffer(index) + number * segment;
            burst_.packets.push_back({{{bytes, std::min(segment, length - number * segment)}}, sender});
        }
    }
    return true;
}

bool UdpReceiver::learn_from(std::size_t count, const Guess& guess) {
    constexpr std::size_t calls_after_a_train = 8;
    const std::size_t guessed_bytes = usual_bytes_;
    bool all_fit = guess.places > 0;
    is_steady_ = true;
    expects_trains_ -= expects_trains_ > 0 ? 1 : 0;
    for (auto& [message, length] : std::span{headers_}.first(count)) {
        usual_bytes_ = segment_bytes(message, length);
        is_steady_ = is_steady_ && usual_bytes_ == guessed_bytes && usual_bytes_ > 0;
        all_fit = all_fit && length <= guess.places * guessed_bytes;
        expects_trains_ = length > usual_bytes_ ? calls_after_a_train : expects_trains_;
    }
    return all_fit && is_steady_;
}

void UdpReceiver::take_out_of_ring(std::size_t index, const Guess& guess) {
    std::size_t done = 0;
    for (const iovec& place : std::span{headers_[index].msg_hdr.msg_iov, guess.places}) {
        const std::size_t length = std::min<std::size_t>(place.iov_len, headers_[index].msg_len - done);
        std::memcpy(buffer(index) + done, place.iov_base, length);
        done += length;
    }
}

}  // namespace daqling
