// Preloaded, this has DPDK's null device pass for the PCI cards ffff:ff:1f.0 and on, whose NUMA node has no memory.
// MOCK_CARD is a folder. Its files "driver", "link" and those named as statistics say what the card is like, and
// "calls" gets a line for each thing that the card is asked to do.

#include <arpa/inet.h>
#include <dlfcn.h>
#include <rte_dev.h>
#include <rte_ethdev.h>
#include <rte_flow.h>

#include <array>
#include <fstream>
#include <string>

// The library's own function of this name.
#define REAL(name) reinterpret_cast<decltype(&(name))>(::dlsym(RTLD_NEXT, #name))

namespace {

constexpr int full_node = 1;
constexpr std::array statistics{"rx_phy_discard_packets", "rx_phy_crc_errors"};

std::string path_of(const char* name) { return std::string{::secure_getenv("MOCK_CARD")} + "/" + name; }

template <typename T>
T told(const char* name, T value) {
    std::ifstream{path_of(name)} >> value;
    return value;
}

template <typename... Words>
void note(const Words&... words) {
    std::ofstream calls{path_of("calls"), std::ios::app};
    ((calls << words << ' '), ...) << '\n';
}

/// As DPDK's hot plug does, it knows a card by one spelling.
std::string stand_in_for(const std::string& device) {
    const std::string slot = "ffff:ff:1f.";
    return device.starts_with(slot) ? "net_null" + device.substr(slot.size(), 1) : device;
}

std::uint16_t note_burst(std::uint16_t /*port*/, std::uint16_t /*queue*/, rte_mbuf** /*frames*/, std::uint16_t count,
                         std::uint16_t most, void* /*own*/) {
    [[maybe_unused]] static const bool noted = (note("burst", most), true);
    return count;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

int rte_dev_probe(const char* device) { return REAL(rte_dev_probe)((stand_in_for(device) + ",no-rx=1").c_str()); }

int rte_eth_iterator_init(rte_dev_iterator* iterator, const char* device) {
    return REAL(rte_eth_iterator_init)(iterator, stand_in_for(device).c_str());
}

int rte_eth_dev_info_get(std::uint16_t port, rte_eth_dev_info* info) {
    static const auto driver = told<std::string>("driver", "");
    const int result = REAL(rte_eth_dev_info_get)(port, info);
    info->driver_name = driver.c_str();
    info->rx_desc_lim.nb_max = driver == "mlx5_pci" ? 32768 : 4096;
    return result;
}

int rte_eth_dev_socket_id(std::uint16_t /*port*/) { return full_node; }

int rte_eth_dev_configure(std::uint16_t port, std::uint16_t receiving, std::uint16_t sending,
                          const rte_eth_conf* config) {
    note("configure", config->rxmode.mtu);
    return REAL(rte_eth_dev_configure)(port, receiving, sending, config);
}

int rte_eth_dev_set_mtu(std::uint16_t /*port*/, std::uint16_t mtu) {
    note("set_mtu", mtu);
    return 0;
}

int rte_eth_rx_queue_setup(std::uint16_t port, std::uint16_t queue, std::uint16_t length, unsigned node,
                           const rte_eth_rxconf* config, rte_mempool* pool) {
    if (node == full_node) {
        return -ENOMEM;
    }
    note("queue", length, pool->size, ::rte_pktmbuf_data_room_size(pool) - RTE_PKTMBUF_HEADROOM);
    const int result = REAL(rte_eth_rx_queue_setup)(port, queue, length, node, config, pool);
    ::rte_eth_add_rx_callback(port, queue, note_burst, nullptr);
    return result;
}

int rte_eth_link_get_nowait(std::uint16_t /*port*/, rte_eth_link* link) {
    link->link_status = told("link", true) ? RTE_ETH_LINK_UP : RTE_ETH_LINK_DOWN;
    return 0;
}

int rte_eth_xstats_get_id_by_name(std::uint16_t /*port*/, const char* name, std::uint64_t* number) {
    for (*number = 0; *number < statistics.size(); ++*number) {
        if (std::string{name} == statistics.at(*number)) {
            return 0;
        }
    }
    return -EINVAL;
}

int rte_eth_xstats_get_by_id(std::uint16_t /*port*/, const std::uint64_t* number, std::uint64_t* value,
                             unsigned /*count*/) {
    *value = told<std::uint64_t>(statistics.at(*number), 0);
    return 1;
}

rte_flow* rte_flow_create(std::uint16_t port, const rte_flow_attr* /*attributes*/, const rte_flow_item* pattern,
                          const rte_flow_action* actions, rte_flow_error* /*error*/) {
    const rte_ipv4_hdr& wanted = static_cast<const rte_flow_item_ipv4*>(pattern[1].spec)->hdr;
    const rte_ipv4_hdr& mask = static_cast<const rte_flow_item_ipv4*>(pattern[1].mask)->hdr;
    const std::uint32_t address = wanted.src_addr | wanted.dst_addr;
    std::array<char, INET_ADDRSTRLEN> text{};
    const char* other = pattern[2].type == RTE_FLOW_ITEM_TYPE_TCP ? "tcp" : "ip";
    note("flow", port, pattern[2].type == RTE_FLOW_ITEM_TYPE_UDP ? "udp" : other,
         ::inet_ntop(AF_INET, &address, text.data(), text.size()), __builtin_popcount(mask.src_addr | mask.dst_addr),
         static_cast<const rte_flow_action_queue*>(actions->conf)->index);
    static int handle = 0;
    return reinterpret_cast<rte_flow*>(&handle);
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
