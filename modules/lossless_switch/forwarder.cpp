#include "modules/lossless_switch/forwarder.hpp"

#include "daqling_core/platform/thread.hpp"
#include "modules/dpdk_port/environment.hpp"
#include "modules/dpdk_port/steering.hpp"
#include "modules/switch_fabric/steering_plan.hpp"

namespace daqling {
namespace {

/// How soon a device that was full is tried again.
constexpr Duration while_full = std::chrono::microseconds{50};

void free_all(std::vector<Frame>& frames) {
    for (const Frame& frame : frames) {
        ::rte_pktmbuf_free(static_cast<rte_mbuf*>(frame.buffer));
    }
    frames.clear();
}

/// They never change while frames flow, as a flow that moved to another queue could overtake itself.
std::vector<std::vector<FlowRule>> flow_rules(const SwitchSettings& settings, std::uint16_t queues) {
    std::vector<std::vector<FlowRule>> choices;
    for (const auto& plan : plan_steering(settings, queues)) {
        std::ranges::transform(plan, std::back_inserter(choices.emplace_back()), [](const SteeredNetwork& each) {
            return FlowRule{each.network.address, each.network.mask(), each.queue};
        });
    }
    return choices;
}

}  // namespace

Forwarder::Forwarder(const SwitchSettings& settings)
    : settings_{settings}, ports_{open_ports(settings)}, fabric_{settings, links()}, bells_(settings.transmit_workers) {
    for (std::uint32_t index = 0; index < ports_.size(); ++index) {
        const DpdkPort& port = device(index);
        steering_.push_back(steer(port, SteerBy::destination, flow_rules(settings, port.queues())));
        for (std::uint16_t queue = 0; queue < port.queues(); ++queue) {
            Inlet& inlet = inlets_.emplace_back();
            inlet.port = index;
            inlet.queue = queue;
        }
    }
    for (const auto& port : ports_) {
        port.device.let_link_settle();
    }
    end_run();
}

std::deque<Forwarder::Port> Forwarder::open_ports(const SwitchSettings& settings) {
    DpdkPort::SharedPool pool{static_cast<std::uint32_t>(settings.device_of(settings.ports.front()).all_buffers())};
    std::deque<Port> ports;
    for (const auto& port : settings.ports) {
        ports.emplace_back(settings.device_of(port), pool);
    }
    return ports;
}

std::vector<Fabric::Link> Forwarder::links() const {
    std::vector<Fabric::Link> all;
    all.reserve(ports_.size());
    for (const auto& port : ports_) {
        all.push_back({port.device.mac(), port.device.mtu(), port.device.driver() == "net_memif"});
    }
    return all;
}

void Forwarder::end_run() noexcept {
    caretaker_ = std::jthread{[this](const std::stop_token& stop) { take_care(stop); }};
}

void Forwarder::take_care(const std::stop_token& stop) {
    using std::chrono::milliseconds;
    name_this_thread("switch-caretaker");
    dpdk::enrol_this_thread();
    Clock::time_point next_touch;
    while (!stop.stop_requested()) {
        if (Clock::now() >= next_touch) {
            next_touch = Clock::now() + milliseconds{100};
            keep_in_touch();
        }
        const bool any = receive(0, 1);
        const auto due = transmit(0, 1);
        if (!any) {
            const Duration rest = quiet_for() > milliseconds{1000} ? milliseconds{5} : settings_.idle_sleep;
            std::this_thread::sleep_until(std::min(due, Clock::now() + rest));
        }
    }
}

void Forwarder::work(std::size_t worker, const std::stop_token& stop) {
    dpdk::enrol_this_thread();
    const std::size_t receivers = settings_.receive_workers;
    while (worker < receivers && !stop.stop_requested()) {
        const bool any = receive(worker, receivers);
        const auto due = bells_.empty() ? transmit(worker, receivers) : Clock::time_point::max();
        if (!any && !settings_.busy_poll) {
            std::this_thread::sleep_until(std::min(due, Clock::now() + settings_.idle_sleep));
        }
    }
    while (worker >= receivers && !stop.stop_requested()) {
        Bell& bell = bells_[worker - receivers];
        bell.has_news = false;
        const Duration rest = transmit(worker - receivers, bells_.size()) - Clock::now();
        if (rest > Duration{} && !settings_.busy_poll) {
            bell.doorbell.wait(Doorbell::data, rest, [&] { return bell.has_news.load(); });
        }
    }
}

bool Forwarder::receive(std::size_t share, std::size_t shares) {
    std::array<rte_mbuf*, DpdkSettings::longest_burst> buffers;
    bool any = false;
    for (std::size_t index = share; index < inlets_.size(); index += shares) {
        Inlet& inlet = inlets_[index];
        DpdkPort& port = ports_[inlet.port].device;
        const auto now = Clock::now();
        const auto in_use = port.use();
        const std::size_t count =
            port.is_started() ? ::rte_eth_rx_burst(port.id(), inlet.queue, buffers.data(), settings_.receive_burst())
                              : 0;
        if (count > 0) {
            for (rte_mbuf* buffer : std::span{buffers}.first(count)) {
                auto* bytes = const_cast<std::byte*>(bytes_in(*buffer).data());
                __builtin_prefetch(bytes);
                inlet.arrivals.frames.push_back({{bytes, buffer->data_len}, buffer});
            }
            wake_transmitters(fabric_.receive(inlet.port, inlet.arrivals, now));
            free_all(inlet.arrivals.spent);
            inlet.last_heard = now;
            any = true;
        }
        inlet.quiet_for.store(now - inlet.last_heard, std::memory_order_relaxed);
    }
    return any;
}

void Forwarder::wake_transmitters(std::uint32_t ports) {
    for (; ports != 0 && !bells_.empty(); ports &= ports - 1) {
        Bell& bell = bells_[static_cast<std::size_t>(std::countr_zero(ports)) % bells_.size()];
        bell.has_news = true;
        bell.doorbell.ring(Doorbell::data);
    }
}

Clock::time_point Forwarder::transmit(std::size_t share, std::size_t shares) {
    auto due = Clock::time_point::max();
    for (std::size_t port = share; port < ports_.size(); port += shares) {
        due = std::min(due, transmit(static_cast<std::uint32_t>(port), Clock::now()));
    }
    return due;
}

Clock::time_point Forwarder::transmit(std::uint32_t port, Clock::time_point now) {
    auto& [device, outbox, batch, forwarded, unsent] = ports_[port];
    const auto in_use = device.use();
    // While the device is full, frames stay in their queues. ARP and the release of queues go on.
    const Clock::time_point due = fabric_.take(port, now, outbox.empty() ? settings_.burst : 0, batch);
    free_all(batch.spent);
    for (const Arp& message : batch.messages) {
        device.send(message.frame());
    }
    for (const Frame& frame : batch.frames) {
        outbox.push_back(static_cast<rte_mbuf*>(frame.buffer));
    }
    batch.frames.clear();
    if (outbox.empty()) {
        return due;
    }
    const std::uint16_t taken = device.is_started() ? ::rte_eth_tx_burst(device.id(), 0, outbox.data(),
                                                                         static_cast<std::uint16_t>(outbox.size()))
                                                    : 0;
    forwarded += taken;
    outbox.erase(outbox.begin(), outbox.begin() + taken);
    if (!outbox.empty()) {
        return now + while_full;
    }
    return due;
}

void Forwarder::keep_in_touch() {
    for (auto& port : ports_) {
        port.device.connect();
    }
}

Duration Forwarder::quiet_for() const {
    Duration least = Duration::max();
    for (const auto& inlet : inlets_) {
        least = std::min(least, inlet.quiet_for.load(std::memory_order_relaxed));
    }
    return least;
}

void Forwarder::discard(Clock::time_point before) {
    for (std::uint32_t index = 0; index < ports_.size(); ++index) {
        Port& port = ports_[index];
        if (fabric_.discard(index, before, port.batch.spent)) {
            port.unsent += port.outbox.size();
            ::rte_pktmbuf_free_bulk(port.outbox.data(), static_cast<unsigned>(port.outbox.size()));
            port.outbox.clear();
        }
        free_all(port.batch.spent);
    }
}

Tally Forwarder::take_tally() {
    Tally tally;
    for (auto& port : ports_) {
        tally[Count::forwarded] += port.forwarded.exchange(0);
        tally[Count::unsent] += std::exchange(port.unsent, 0);
    }
    return tally += fabric_.take_tally();
}

Drops Forwarder::take_drops() {
    Drops drops;
    for (auto& port : ports_) {
        const auto losses = port.device.new_losses();
        drops.card += losses.missed;
        drops.damaged += losses.damaged + losses.unsent;
    }
    return drops;
}

}  // namespace daqling
