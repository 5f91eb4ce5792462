#include <net/if.h>
#include <xdp/xsk.h>

#include <cstdlib>

#include "modules/xdp_reader/xdp_filter.hpp"
#include "test/bench/reception.hpp"

namespace daqling::bench {
namespace {

constexpr std::uint32_t buffers = 8192;
constexpr std::uint32_t buffer_bytes = 4096;
constexpr std::uint32_t burst = 64;
constexpr std::size_t frame_header_bytes = 42;

void require(int result, std::string_view what) {
    if (result != 0) {
        throw Error{"cannot {}: {}", what, system_message(std::abs(result))};
    }
}

/// Its process ends with the turn, which frees all this.
void receive_bare(Reception& turn) {
    const Mapping memory{std::size_t{buffers} * buffer_bytes};
    memory.use_huge_pages();
    xsk_ring_prod free{};
    xsk_ring_cons sent{};
    xsk_ring_cons received{};
    xsk_umem* region = nullptr;
    const xsk_umem_config region_config{.fill_size = 2 * buffers, .comp_size = 64, .frame_size = buffer_bytes};
    require(::xsk_umem__create(&region, memory.data(), memory.bytes().size(), &free, &sent, &region_config),
            "lock memory");
    std::uint32_t at = 0;
    ::xsk_ring_prod__reserve(&free, buffers, &at);
    for (std::uint64_t buffer = 0; buffer < buffers; ++buffer) {
        *::xsk_ring_prod__fill_addr(&free, at++) = buffer * buffer_bytes;
    }
    ::xsk_ring_prod__submit(&free, buffers);
    xsk_socket_config config{};
    config.rx_size = buffers;
    config.libxdp_flags = XSK_LIBXDP_FLAGS__INHIBIT_PROG_LOAD;
    config.bind_flags = XDP_COPY | 1U << 4U;  // With frames in several buffers.
    xsk_socket* socket = nullptr;
    require(::xsk_socket__create(&socket, "card0", 0, region, &received, nullptr, &config), "bind to AF_XDP");
    XdpFilter filter{Ports{{packet_port}}};
    require(filter.attach(::if_nametoindex("card0"), true), "attach the XDP program");
    filter.serve(0, ::xsk_socket__fd(socket));

    bool begins_frame = true;
    turn.receive_with([&] {
        std::uint32_t next = 0;
        const std::uint32_t count = ::xsk_ring_cons__peek(&received, burst, &next);
        if (count == 0) {
            return;
        }
        ::xsk_ring_prod__reserve(&free, count, &at);
        for (std::uint32_t index = 0; index < count; ++index) {
            const xdp_desc& piece = *::xsk_ring_cons__rx_desc(&received, next++);
            const std::size_t skipped = std::exchange(begins_frame, piece.options == 0) ? frame_header_bytes : 0;
            std::memcpy(turn.place(), memory.data() + piece.addr + skipped, piece.len - skipped);
            turn.keep(piece.len - skipped);
            *::xsk_ring_prod__fill_addr(&free, at++) = piece.addr;
        }
        ::xsk_ring_cons__release(&received, count);
        ::xsk_ring_prod__submit(&free, count);
    });
}

/// Moves this process to a new network, with a veth pair of which only the sending end has an address.
void make_cable() {
    require(::unshare(CLONE_NEWNET) != 0 ? errno : 0, "make a network namespace");
    // NOLINTNEXTLINE(concurrency-mt-unsafe,bugprone-command-processor): one thread, and a fixed text.
    if (std::system("PATH=$PATH:/usr/sbin:/sbin; "
                    "ip link add card0 address 02:00:00:00:00:03 mtu 9000 up type veth peer name board0 mtu 9000 && "
                    "ip link set board0 up && ip address add 10.0.0.1/24 dev board0 && "
                    "ip neighbour add 10.0.0.3 lladdr 02:00:00:00:00:03 dev board0") != 0) {
        throw Error{"cannot make a veth pair. That needs `ip`, of iproute2"};
    }
}

}  // namespace

void bench_xdp(const Options& options) {
    if (::geteuid() != 0 || ::unshare(CLONE_NEWNET) != 0) {
        print_line(Value::object({{"note", "xdp_reader is left out: a network of its own for it needs root."}}));
        return;
    }
    const auto contestant = [&](bool is_product, bool busy_poll) {
        return [&, is_product, busy_poll] {
            make_cable();
            Reception turn{options};
            const Value settings = Value::object({{"interface", "card0"},
                                                  {"port", packet_port},
                                                  {"queues", Value::list_of(std::vector{0U})},
                                                  {"busy_poll", busy_poll}});
            const auto receiver = [&] {
                is_product ? turn.receive_through("xdp_reader", settings) : receive_bare(turn);
            };
            return turn.run([&] { send_trains(turn, "10.0.0.3", packet_port); }, receiver).gigabits_per_second;
        };
    };
    hold_contest("xdp_reader over veth, 7200 B", "Gb/s",
                 {{"xdp_reader", contestant(true, false)},
                  {"a bare AF_XDP loop", contestant(false, false), 0.85},
                  {"itself with busy_poll", contestant(true, true)}},
                 options);
}

}  // namespace daqling::bench
