#include <thread>

#include "modules/dpdk_port/dpdk_port.hpp"
#include "modules/dpdk_port/environment.hpp"
#include "modules/packet_path/frame_writer.hpp"
#include "test/bench/reception.hpp"

namespace daqling::bench {
namespace {

constexpr std::uint16_t burst = 32;
constexpr std::size_t frame_header_bytes = 42;

/// It sends the same few frames again and again, with new counters.
void send_bare(const Reception& turn, const std::string& device) {
    turn.await_receiver();
    DpdkPort port{{.device = device}, false};
    while (!port.link_is_up() && !turn.is_over()) {
        std::this_thread::sleep_for(std::chrono::milliseconds{1});
    }
    const FrameWriter writer{port.mac(),
                             MacAddress::broadcast(),
                             {IpAddress::read("192.0.2.1"), packet_port},
                             {IpAddress::read("192.0.2.2"), packet_port},
                             9000};
    const std::vector<std::byte> packet(packet_bytes);
    std::array<rte_mbuf*, burst> frames{};
    for (auto*& frame : frames) {
        frame = ::rte_pktmbuf_alloc(port.pool());
        writer.write(packet, 0, 0,
                     reinterpret_cast<std::byte*>(::rte_pktmbuf_append(frame, frame_header_bytes + packet_bytes)));
    }
    for (std::uint64_t counter = 0; !turn.is_over();) {
        for (auto* frame : frames) {
            number_packet(const_cast<std::byte*>(bytes_in(*frame).data()) + frame_header_bytes, counter++);
            ::rte_mbuf_refcnt_set(frame, 2);  // The device frees what it has sent.
        }
        for (std::uint16_t sent = 0; sent < burst && !turn.is_over();) {
            sent += ::rte_eth_tx_burst(port.id(), 0, &frames.at(sent), burst - sent);
        }
    }
    turn.await_receivers_end();
}

void receive_bare(Reception& turn, const std::string& device) {
    const DpdkPort port{{.device = device}, true};
    dpdk::enrol_this_thread();
    std::array<rte_mbuf*, burst> frames{};
    turn.receive_with([&] {
        const std::uint16_t count = ::rte_eth_rx_burst(port.id(), 0, frames.data(), burst);
        for (const rte_mbuf* frame : std::span{frames}.first(count)) {
            const Bytes packet = bytes_in(*frame).subspan(frame_header_bytes);
            std::memcpy(turn.place(), packet.data(), packet.size());
            turn.keep(packet.size());
        }
        ::rte_pktmbuf_free_bulk(frames.data(), count);
    });
}

}  // namespace

void bench_dpdk(const Options& options) {
    const std::string memif = fmt::format("net_memif0,socket=daq-bench-{}", ::getpid());
    const std::string server = memif + ",role=server";
    const auto contestant = [&](bool is_product) {
        return [&, is_product] {
            Reception turn{options};
            const Value settings = Value::object({{"device", server}, {"port", packet_port}});
            const auto receiver = [&] {
                is_product ? turn.receive_through("dpdk_reader", settings) : receive_bare(turn, server);
            };
            return turn.run([&] { send_bare(turn, memif + ",role=client,bsize=8192"); }, receiver).gigabits_per_second;
        };
    };
    hold_contest("dpdk_reader over memif, 7200 B", "Gb/s",
                 {{"dpdk_reader", contestant(true)}, {"a bare DPDK loop", contestant(false), 0.85}}, options);
}

}  // namespace daqling::bench
