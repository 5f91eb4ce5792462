#include "modules/dpdk_port/dpdk_port.hpp"

#include <rte_dev.h>
#include <rte_errno.h>

#include <set>
#include <thread>

#include "modules/dpdk_port/environment.hpp"
#include "modules/packet_path/interface.hpp"

namespace daqling {
namespace {

/// By itself, af_packet would cut frames to 1982 bytes, and hold 512; and memif would spread a frame over slots of
/// 2048 bytes, with which it overruns its ring.
std::string with_defaults(const DpdkSettings& settings) {
    const auto lacks = [&](const char* key) { return settings.argument(key).empty(); };
    const std::uint32_t room = settings.frame_room();
    if (settings.device.starts_with("net_af_packet") && lacks("framesz") && lacks("blocksz") && lacks("framecnt")) {
        constexpr std::uint32_t frames_per_block = 64;
        return fmt::format("{},framesz={},blocksz={},framecnt={}", settings.device, room, frames_per_block * room,
                           round_up(settings.descriptors, frames_per_block));
    }
    const bool lacks_slots = settings.device.starts_with("net_memif") && lacks("bsize");
    return lacks_slots ? fmt::format("{},bsize={}", settings.device, room) : settings.device_with_arguments();
}

/// A virtual device drops, without a word, what does not fit its slots or its interface.
std::size_t usable_mtu(const DpdkSettings& settings) {
    constexpr std::size_t least = 576;
    std::size_t mtu = settings.mtu;
    for (const auto& [key, overhead] : {std::pair{"bsize", 14U}, std::pair{"framesz", 96U}}) {
        if (const std::size_t slot = std::strtoul(settings.argument(key).c_str(), nullptr, 10);
            slot > least + overhead) {
            mtu = std::min(mtu, slot - overhead);
        }
    }
    const std::size_t own = interface_mtu(settings.argument("iface"));
    return own >= least ? std::min(mtu, own) : mtu;
}

std::optional<std::uint16_t> find_port(const std::string& name) {
    rte_dev_iterator iterator{};
    if (::rte_eth_iterator_init(&iterator, name.c_str()) != 0) {
        return std::nullopt;
    }
    const std::uint16_t id = ::rte_eth_iterator_next(&iterator);
    ::rte_eth_iterator_cleanup(&iterator);
    return id != RTE_MAX_ETHPORTS ? std::optional{id} : std::nullopt;
}

std::set<std::uint16_t>& ports_in_use() {
    static auto* const ports = new std::set<std::uint16_t>;
    return *ports;
}

}  // namespace

DpdkPort::DpdkPort(const DpdkSettings& settings, bool receives, SharedPool* shared)
    : name_{settings.device_name()},
      is_card_{!settings.is_virtual()},
      is_client_{name_.starts_with("net_memif") && settings.argument("role") != "server"} {
    const auto lock = dpdk::lock_control();
    dpdk::start(settings);
    open(settings);
    configure(settings, receives, shared != nullptr);
    make_queues(settings, receives, shared);
    mtu_ = usable_mtu(settings);
    if (is_client_) {
        connect();
    } else {
        check(::rte_eth_dev_start(id_), "start");
        started_ = true;
        started_at_ = Clock::now();
    }
    rte_ether_addr address{};
    check(::rte_eth_macaddr_get(id_, &address), "get the address of");
    std::ranges::copy(address.addr_bytes, mac_.bytes.begin());
}

void DpdkPort::check(int result, std::string_view what) const {
    if (result < 0) {
        throw Error{"DPDK cannot {} {}: {}", what, name_, dpdk::explain(result)};
    }
}

void DpdkPort::open(const DpdkSettings& settings) {
    const int result = find_port(name_) ? 0 : ::rte_dev_probe(with_defaults(settings).c_str());
    const auto id = find_port(name_);
    if (!id) {
        throw Error{"DPDK cannot open {}: {}{}", name_, dpdk::explain(result),
                    settings.is_virtual() ? "" : ". `daq doctor` checks its driver"};
    }
    if (!ports_in_use().insert(*id).second) {
        throw Error{"another module of its process uses {}", name_};
    }
    id_ = *id;
    opened_ = {this, [](DpdkPort* port) { port->close(); }};
    check(::rte_eth_dev_info_get(id_, &info_), "ask");
}

void DpdkPort::close() {
    const auto lock = dpdk::lock_control();
    safe_from_peer([this] {
        if (started_) {
            (void)::rte_eth_dev_stop(id_);
        }
        (void)::rte_eth_dev_close(id_);
    });
    if (info_.device != nullptr) {
        (void)::rte_dev_remove(info_.device);
    }
    ports_in_use().erase(id_);
}

void DpdkPort::safe_from_peer(const std::function<void()>& work) const {
    // memif handles its peer's coming and going on another thread, and takes no lock.
    if (name_.starts_with("net_memif")) {
        dpdk::between_interrupts(work);
    } else {
        work();
    }
}

bool DpdkPort::deals_by_itself() const {
    return std::set<std::string_view>{"net_af_packet", "net_af_xdp", "net_memif", "net_pcap", "net_ring"}.contains(
        driver());
}

void DpdkPort::configure(const DpdkSettings& settings, bool receives, bool forwards) {
    const std::uint16_t most = receives ? info_.max_rx_queues : info_.max_tx_queues;
    if (most == 0) {
        throw Error{"{} has no queue to {} on", name_, receives ? "receive" : "send"};
    }
    // What such a device puts into a queue that is not read would be lost without a count.
    queues_ = receives && deals_by_itself() && driver() != "net_memif" ? most : std::min(most, settings.queues);

    rte_eth_conf config{};
    // Virtual devices say that they take no jumbo frames, and do.
    if (is_card_) {
        config.rxmode.mtu = settings.mtu;
    }
    // Fragments show no ports. A hash of those would part them from the rest of a flow that is forwarded.
    const std::uint64_t hashed = info_.flow_type_rss_offloads & (RTE_ETH_RSS_IP | (forwards ? 0 : RTE_ETH_RSS_UDP));
    has_rss_ = receives && queues_ > 1 && hashed != 0;
    if (has_rss_) {
        config.rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
        config.rx_adv_conf.rss_conf.rss_hf = hashed;
    }
    check(::rte_eth_dev_configure(id_, receiving_queues(), sending_queues(), &config), "configure");
    // In early releases of 22.11, mlx5 sizes its buffers by the configuration, but tells the card only at this call.
    if (const int result = driver().starts_with("mlx") ? ::rte_eth_dev_set_mtu(id_, settings.mtu) : 0;
        result != -ENOTSUP) {
        check(result, R"(set the "mtu" of)");
    }
}

void DpdkPort::make_queues(const DpdkSettings& settings, bool receives, SharedPool* shared) {
    std::uint16_t to_receive = receives ? settings.queue_length() : DpdkSettings::few_descriptors;
    std::uint16_t to_send = receives && shared == nullptr ? DpdkSettings::few_descriptors : settings.queue_length();
    check(::rte_eth_dev_adjust_nb_rx_tx_desc(id_, &to_receive, &to_send), "size the queues of");
    queue_length_ = to_receive;
    if (shared == nullptr) {
        make_pool(settings, settings.buffers_for(queues_, std::uint32_t{to_receive} + to_send));
    } else if (shared->pool) {
        pool_ = shared->pool;
    } else {
        make_pool(settings, shared->buffers);
        shared->pool = pool_;
    }
    const int own_node = ::rte_eth_dev_socket_id(id_);
    const auto set_up = [&](const auto& on_node) {
        const int result = on_node(static_cast<unsigned>(own_node));
        // As for the buffers: the card's node may have no huge pages left.
        check(result == -ENOMEM ? on_node(static_cast<unsigned>(SOCKET_ID_ANY)) : result, "set up a queue of");
    };
    for (std::uint16_t queue = 0; queue < receiving_queues(); ++queue) {
        set_up([&](unsigned node) { return ::rte_eth_rx_queue_setup(id_, queue, to_receive, node, nullptr, pool()); });
    }
    for (std::uint16_t queue = 0; queue < sending_queues(); ++queue) {
        set_up([&](unsigned node) { return ::rte_eth_tx_queue_setup(id_, queue, to_send, node, nullptr); });
    }
}

void DpdkPort::make_pool(const DpdkSettings& settings, std::uint32_t count) {
    const auto bytes = static_cast<std::uint16_t>(RTE_PKTMBUF_HEADROOM + settings.frame_room());
    // On the card's node if there is room, and else anywhere.
    for (const int node : {::rte_eth_dev_socket_id(id_), SOCKET_ID_ANY}) {
        pool_.reset(::rte_pktmbuf_pool_create(fmt::format("port{}", id_).c_str(), count, DpdkSettings::cached_buffers,
                                              0, bytes, node),
                    ::rte_mempool_free);
        if (pool_) {
            return;
        }
    }
    throw Error{R"(DPDK has no room for {} of buffers: {}. Lower "{}", or raise {})",
                Size{std::uint64_t{count} * bytes}.text(), dpdk::explain(rte_errno),
                settings.queued_buffers > 0 ? "depth" : "descriptors",
                dpdk::uses_huge_pages() ? "vm.nr_hugepages" : R"("memory" of the first DPDK module in its process)"};
}

bool DpdkPort::link_is_up() const {
    rte_eth_link link{};
    return is_started() && ::rte_eth_link_get_nowait(id_, &link) == 0 && link.link_status == RTE_ETH_LINK_UP;
}

void DpdkPort::let_link_settle() const {
    while (is_card_ && !link_is_up() && Clock::now() < started_at_ + std::chrono::seconds{5}) {
        std::this_thread::sleep_for(std::chrono::milliseconds{50});
    }
}

std::uint64_t DpdkPort::extended_statistic(const char* name) const {
    std::uint64_t number = 0;
    std::uint64_t value = 0;
    const bool is_known = ::rte_eth_xstats_get_id_by_name(id_, name, &number) == 0 &&
                          ::rte_eth_xstats_get_by_id(id_, &number, &value, 1) == 1;
    return is_known ? value : 0;
}

DpdkPort::Losses DpdkPort::new_losses() {
    const auto lock = dpdk::lock_control();
    rte_eth_stats counts{};
    if (::rte_eth_stats_get(id_, &counts) != 0) {
        return {};
    }
    // A frame for which there was no buffer waits in the card, and counts there if that overflows.
    Losses now{counts.imissed, counts.ierrors, counts.oerrors};
    if (driver().starts_with("mlx5")) {  // It leaves out what never reached a queue, as when the bus is too slow.
        now.missed += extended_statistic("rx_phy_discard_packets");
        now.damaged += extended_statistic("rx_phy_crc_errors");
    }
    const auto advance = [](std::uint64_t& counted, std::uint64_t total) {
        return saturating_subtract(total, std::exchange(counted, std::max(counted, total)));
    };
    return {advance(counted_.missed, now.missed), advance(counted_.damaged, now.damaged),
            advance(counted_.unsent, now.unsent)};
}

void DpdkPort::connect() {
    constexpr Duration longest_handshake = std::chrono::milliseconds{500};
    const auto lock = dpdk::lock_control();
    const bool is_left = is_client_ && !link_is_up() && Clock::now() > started_at_ + longest_handshake;
    if (!is_started() || is_left) {
        const std::scoped_lock alone{restarting_};
        safe_from_peer([this] {
            if (started_.exchange(false)) {
                (void)::rte_eth_dev_stop(id_);
            }
            started_ = ::rte_eth_dev_start(id_) == 0;
        });
        started_at_ = Clock::now();
    }
}

void DpdkPort::send(Bytes frame) {
    const std::scoped_lock lock{sending_};
    rte_mbuf* buffer = is_started() && info_.max_tx_queues > 0 ? ::rte_pktmbuf_alloc(pool()) : nullptr;
    if (buffer != nullptr) {
        std::memcpy(::rte_pktmbuf_append(buffer, static_cast<std::uint16_t>(frame.size())), frame.data(), frame.size());
        if (::rte_eth_tx_burst(id_, 0, &buffer, 1) == 0) {
            ::rte_pktmbuf_free(buffer);
        }
    }
}

}  // namespace daqling
