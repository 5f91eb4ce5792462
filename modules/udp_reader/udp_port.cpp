#include "modules/udp_reader/udp_port.hpp"

#include <linux/sock_diag.h>
#include <netinet/udp.h>

#include "modules/packet_path/interface.hpp"

namespace daqling {
namespace {

template <typename T>
bool set_option(int socket, int level, int name, const T& value) {
    return ::setsockopt(socket, level, name, &value, sizeof value) == 0;
}

unsigned index_of(const std::string& interface) { return interface.empty() ? 0 : interface_index(interface); }

}  // namespace

UdpPort::UdpPort(const Endpoint& endpoint, const Options& options) {
    const std::string name = fmt::format("{} port {}", endpoint.address.text(), endpoint.port);
    sockaddr_in6 address = to_socket_address(endpoint);
    socket_ = File::adopt(::socket(address.sin6_family, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), name);
    if (descriptor() < 0) {
        throw Error{"cannot make a socket for {}: {}", name, system_message()};
    }
    // The first needs CAP_NET_ADMIN, and the second stops at net.core.rmem_max. The reader says what was granted.
    const auto asked = static_cast<int>(options.buffer_bytes);
    if (!set_option(descriptor(), SOL_SOCKET, SO_RCVBUFFORCE, asked)) {
        set_option(descriptor(), SOL_SOCKET, SO_RCVBUF, asked);
    }
    set_option(descriptor(), SOL_UDP, UDP_GRO, 1);  // Without it, datagrams only come one by one.
    if (!endpoint.address.is_v4()) {
        address.sin6_scope_id = index_of(options.interface);
    }
    if (options.busy_poll) {
        set_option(descriptor(), SOL_SOCKET, SO_BUSY_POLL, 20);  // Microseconds. If refused, only the worker polls.
    }
    set_option(descriptor(), SOL_SOCKET, SO_REUSEPORT, options.shared ? 1 : 0);
    // Only a group may be shared with others. Two readers on a unicast port would each get some of its packets.
    if (endpoint.address.is_multicast()) {
        set_option(descriptor(), SOL_SOCKET, SO_REUSEADDR, 1);
        join(endpoint.address, options.interface);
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

std::uint32_t UdpPort::new_drops() {
    // Unlike the count that comes with a packet, this one has the drops after the last packet too.
    std::array<std::uint32_t, SK_MEMINFO_VARS> memory{};
    socklen_t size = sizeof memory;
    if (::getsockopt(descriptor(), SOL_SOCKET, SO_MEMINFO, memory.data(), &size) != 0) {
        throw Error{"cannot read the kernel's drops for {}: {}", socket_.path().string(), system_message()};
    }
    return memory[SK_MEMINFO_DROPS] - std::exchange(drops_counted_, memory[SK_MEMINFO_DROPS]);
}

}  // namespace daqling
