#include "modules/udp_reader/udp_port.hpp"

#include <linux/sock_diag.h>
#include <net/if.h>
#include <netinet/udp.h>

#include <algorithm>

namespace daqling {
namespace {

template <typename T>
bool set_option(int socket, int level, int name, const T& value) {
    return ::setsockopt(socket, level, name, &value, sizeof value) == 0;
}

unsigned index_of(const std::string& interface) {
    const unsigned index = interface.empty() ? 0 : ::if_nametoindex(interface.c_str());
    if (index == 0 && !interface.empty()) {
        throw Error{R"(this host has no interface "{}". `ip link` lists them)", interface};
    }
    return index;
}

std::size_t segment_bytes(msghdr& message, std::size_t length) {
    const cmsghdr* control = CMSG_FIRSTHDR(&message);
    int size = 0;
    if (control != nullptr && control->cmsg_level == SOL_UDP && control->cmsg_type == UDP_GRO) {
        std::memcpy(&size, CMSG_DATA(control), sizeof size);
    }
    return size > 0 ? static_cast<std::size_t>(size) : length;
}

}  // namespace

UdpPort::UdpPort(const Endpoint& endpoint, const std::string& interface, std::uint64_t buffer_bytes) {
    const std::string name = fmt::format("{} port {}", endpoint.address.text(), endpoint.port);
    sockaddr_in6 address = to_socket_address(endpoint);
    socket_ = File::adopt(::socket(address.sin6_family, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), name);
    if (descriptor() < 0) {
        throw Error{"cannot make a socket for {}: {}", name, system_message()};
    }
    // The first needs CAP_NET_ADMIN, and the second stops at net.core.rmem_max. The reader says what was granted.
    const auto asked = static_cast<int>(buffer_bytes);
    if (!set_option(descriptor(), SOL_SOCKET, SO_RCVBUFFORCE, asked)) {
        set_option(descriptor(), SOL_SOCKET, SO_RCVBUF, asked);
    }
    set_option(descriptor(), SOL_UDP, UDP_GRO, 1);  // Without it, datagrams only come one by one.
    if (!endpoint.address.is_v4()) {
        address.sin6_scope_id = index_of(interface);
    }
    // Only a group may be shared. Two readers on a unicast port would each get some of its packets.
    if (endpoint.address.is_multicast()) {
        set_option(descriptor(), SOL_SOCKET, SO_REUSEADDR, 1);
        join(endpoint.address, interface);
    }
    if (::bind(descriptor(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
        const int code = errno;
        throw Error{"cannot listen on {}: {}{}", name, system_message(code),
                    code == EADDRNOTAVAIL ? R"(. "address" must be one of this host's own, not the detector's)" : ""};
    }
}

void UdpPort::join(const IpAddress& group, const std::string& interface) const {
    group_req request{.gr_interface = index_of(interface)};
    const sockaddr_in6 address = to_socket_address({group});
    std::memcpy(&request.gr_group, &address, sizeof address);
    if (!set_option(descriptor(), group.is_v4() ? IPPROTO_IP : IPPROTO_IPV6, MCAST_JOIN_GROUP, request)) {
        throw Error{"cannot join the group {} on {}: {}", group.text(), interface, system_message()};
    }
}

std::uint64_t UdpPort::buffer_bytes() const {
    int doubled = 0;  // The kernel doubles what is asked for, to make room for its own records.
    socklen_t size = sizeof doubled;
    ::getsockopt(descriptor(), SOL_SOCKET, SO_RCVBUF, &doubled, &size);
    return static_cast<std::uint64_t>(doubled) / 2;
}

std::uint32_t UdpPort::kernel_drops() const {
    // Unlike the count that comes with a packet, this one has the drops after the last packet too.
    std::array<std::uint32_t, SK_MEMINFO_VARS> memory{};
    socklen_t size = sizeof memory;
    if (::getsockopt(descriptor(), SOL_SOCKET, SO_MEMINFO, memory.data(), &size) != 0) {
        throw Error{"cannot read the kernel's drops for {}: {}", socket_.path().string(), system_message()};
    }
    return memory[SK_MEMINFO_DROPS];
}

UdpBurst::UdpBurst() : memory_{messages * message_bytes} {}

std::size_t UdpBurst::receive(const UdpPort& port, const Visit& visit) {
    for (std::size_t index = 0; index < messages; ++index) {
        Slot& slot = slots_[index];
        slot.buffer = {memory_.data() + index * message_bytes, message_bytes};
        headers_[index].msg_hdr = {
            &slot.sender, sizeof slot.sender, &slot.buffer, 1, slot.control.data(), slot.control.size(), 0};
    }
    const int count = ::recvmmsg(port.descriptor(), headers_.data(), messages, 0, nullptr);
    if (count < 0 && errno != EAGAIN && errno != EINTR) {
        throw Error{"cannot receive: {}", system_message()};
    }
    std::size_t datagrams = 0;
    for (std::size_t index = 0; static_cast<int>(index) < count; ++index) {
        auto rest = memory_.bytes().subspan(index * message_bytes, headers_[index].msg_len);
        const std::size_t segment = segment_bytes(headers_[index].msg_hdr, rest.size());
        const Endpoint sender = to_endpoint(slots_[index].sender);
        do {
            const std::size_t length = std::min(segment, rest.size());
            visit(rest.first(length), sender);
            rest = rest.subspan(length);
            ++datagrams;
        } while (!rest.empty());
    }
    return datagrams;
}

}  // namespace daqling
