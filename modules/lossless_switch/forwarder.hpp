#pragma once

#include <deque>
#include <thread>

#include "modules/dpdk_port/dpdk_port.hpp"
#include "modules/lossless_switch/switch_settings.hpp"
#include "modules/packet_path/device.hpp"

namespace daqling {

/// Moves frames between the devices and the fabric. In a run the module's workers do that. Between runs a thread of its
/// own does, because other programs' connections do not end with a run.
class Forwarder {
public:
    explicit Forwarder(const SwitchSettings& settings);

    /// Hands the work to the caller's workers, and takes it back.
    void begin_run() { caretaker_ = {}; }
    void end_run() noexcept;
    /// The whole work of one. Those that receive come first.
    void work(std::size_t worker, const std::stop_token& stop);

    /// Looks for the servers of memif clients.
    void keep_in_touch();
    /// How long every queue of every device has been seen to be empty.
    [[nodiscard]] Duration quiet_for() const;
    /// Gives up on the frames that came before then, as `unsent`. No worker may be running.
    void discard(Clock::time_point before);

    /// Since the last call.
    Tally take_tally();
    Drops take_drops();
    [[nodiscard]] Fabric& fabric() { return fabric_; }
    /// A line for each port, on how its frames find their queue.
    [[nodiscard]] const std::vector<std::string>& steering() const { return steering_; }
    [[nodiscard]] const DpdkPort& device(std::size_t port) const { return ports_[port].device; }

private:
    struct Port {
        Port(const DpdkSettings& settings, DpdkPort::SharedPool& pool) : device{settings, pool} {}

        DpdkPort device;
        /// What the fabric has let go, and the device has not taken yet.
        std::vector<rte_mbuf*> outbox;
        Egress::Batch batch;
        std::atomic<std::uint64_t> forwarded = 0;
        std::uint64_t unsent = 0;
    };

    /// One queue of one device. One worker reads it, which keeps its frames in order.
    struct alignas(128) Inlet {
        std::uint32_t port = 0;
        std::uint16_t queue = 0;
        std::atomic<Duration> quiet_for = Duration::zero();
        Clock::time_point last_heard;
        Fabric::Arrivals arrivals;
    };

    /// What a worker that only sends sleeps on.
    struct Bell {
        Doorbell doorbell;
        std::atomic<bool> has_news = false;
    };

    static std::deque<Port> open_ports(const SwitchSettings& settings);
    [[nodiscard]] std::vector<Fabric::Link> links() const;

    /// For one of `shares` equal parts of the inlets. Returns whether there was a frame.
    bool receive(std::size_t share, std::size_t shares);
    /// The same for the ports. Returns when to call again.
    Clock::time_point transmit(std::size_t share, std::size_t shares);
    Clock::time_point transmit(std::uint32_t port, Clock::time_point now);
    void wake_transmitters(std::uint32_t ports);
    void take_care(const std::stop_token& stop);

    const SwitchSettings settings_;
    std::deque<Port> ports_;
    Fabric fabric_;
    std::deque<Inlet> inlets_;
    std::deque<Bell> bells_;
    std::vector<std::string> steering_;
    std::jthread caretaker_;
};

}  // namespace daqling
