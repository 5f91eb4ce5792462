#include "modules/packet_path/interface.hpp"

#include <ifaddrs.h>
#include <linux/ethtool.h>
#include <linux/if_link.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/ioctl.h>

#include "daqling_core/platform/card.hpp"

namespace daqling {
namespace {

bool ask(const std::string& name, unsigned long question, ifreq& request) {
    const File socket = File::adopt(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), name);
    return name.copy(request.ifr_name, IFNAMSIZ - 1) == name.size() &&
           ::ioctl(socket.descriptor(), question, &request) == 0;
}

/// How far a counter has gone on. One that went back was cleared.
std::uint32_t advance(std::uint32_t& last, std::uint32_t now) {
    return static_cast<std::uint32_t>(std::max(0, static_cast<std::int32_t>(now - std::exchange(last, now))));
}

}  // namespace

unsigned interface_index(const std::string& name) {
    const unsigned index = ::if_nametoindex(name.c_str());
    if (index == 0) {
        throw Error{"this host has no interface {}. `ip link` lists them", Value{name}.brief()};
    }
    return index;
}

std::uint32_t interface_mtu(const std::string& name) {
    ifreq request{};
    return ask(name, SIOCGIFMTU, request) ? static_cast<std::uint32_t>(request.ifr_mtu) : 0;
}

bool has_link(const std::string& name) {
    ethtool_value link{.cmd = ETHTOOL_GLINK};
    ifreq request{};
    request.ifr_data = reinterpret_cast<char*>(&link);
    // The flag follows up to a second late.
    return ask(name, SIOCETHTOOL, request) ? link.data != 0
                                           : ask(name, SIOCGIFFLAGS, request) && (request.ifr_flags & IFF_RUNNING) != 0;
}

std::uint32_t receive_queues(const std::string& name) {
    ethtool_channels channels{.cmd = ETHTOOL_GCHANNELS};
    ifreq request{};
    request.ifr_data = reinterpret_cast<char*>(&channels);
    return ask(name, SIOCETHTOOL, request) ? std::max(1U, channels.rx_count + channels.combined_count) : 1;
}

std::string interface_towards(const Endpoint& destination) {
    sockaddr_in6 address = to_socket_address(destination);
    socklen_t size = sizeof address;
    const File socket = File::adopt(::socket(address.sin6_family, SOCK_DGRAM | SOCK_CLOEXEC, 0), "a socket");
    // Connecting sends nothing, and picks the address of that interface.
    if (::connect(socket.descriptor(), reinterpret_cast<sockaddr*>(&address), size) != 0 ||
        ::getsockname(socket.descriptor(), reinterpret_cast<sockaddr*>(&address), &size) != 0) {
        return "";
    }
    return interface_with_address(to_endpoint(address).address.text()).value_or("");
}

bool passes_trains_on(const std::string& name) {
    ethtool_drvinfo info{.cmd = ETHTOOL_GDRVINFO};
    ifreq request{};
    request.ifr_data = reinterpret_cast<char*>(&info);
    const std::string_view driver = ask(name, SIOCETHTOOL, request) ? info.driver : "";
    return driver == "veth" || driver == "tun" || driver == "bridge";
}

void show_link(Context& context, std::string_view card, bool is_up, bool is_expected) {
    context.counter("link_up").set(is_up ? 1 : 0);
    if (is_up || !is_expected) {
        context.clear_alarm("no link");
    } else {
        context.raise_alarm("no link", fmt::format("{} has no link", card));
    }
}

Drops CardDrops::take() {
    Drops drops;
    ifaddrs* first = nullptr;
    if (interface_.empty() || ::getifaddrs(&first) != 0) {
        return drops;
    }
    const std::unique_ptr<ifaddrs, decltype(&::freeifaddrs)> list{first, ::freeifaddrs};
    for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
        if (entry->ifa_data != nullptr && entry->ifa_name == interface_) {
            const auto& link = *static_cast<const rtnl_link_stats*>(entry->ifa_data);
            drops.card = advance(missed_, std::max(link.rx_missed_errors, link.rx_fifo_errors) + link.rx_over_errors);
            drops.doubtful = advance(discarded_, link.rx_dropped);
            drops.damaged = advance(damaged_, link.rx_crc_errors + link.rx_frame_errors + link.rx_length_errors);
        }
    }
    return drops;
}

}  // namespace daqling
