#include "modules/switch_fabric/fabric.hpp"

#include <algorithm>

namespace daqling {

Fabric::Fabric(const FabricSettings& settings, const std::vector<Link>& links)
    : settings_{settings},
      routes_{settings.all_routes()},
      is_control_port_(1U << 16U),
      stocks_{Stock{settings.spare_queues}, Stock{settings.depth}} {
    for (std::uint32_t index = 0; index < links.size(); ++index) {
        ports_.emplace_back(settings_, index, links[index], stocks_);
    }
    for (const auto& [destination, limits] : settings.destinations.by_destination) {
        ports_[routes_.find(destination)->port].egress.fix_queue(destination, limits);
    }
    for (const auto number : settings.control_ports) {
        is_control_port_[number] = true;
    }
}

std::uint64_t Fabric::most_frames(const FabricSettings& settings) {
    std::uint64_t frames = (std::uint64_t{settings.spare_queues} + 1) * settings.depth +
                           settings.ports.size() * (Egress::bypass_depth + Egress::most_held);
    for (const auto& [destination, limits] : settings.destinations.by_destination) {
        frames += limits.depth.value_or(settings.depth);
    }
    return frames;
}

std::uint32_t Fabric::receive(std::uint32_t port, Arrivals& arrivals, Clock::time_point now) {
    Port& from = ports_[port];
    std::uint32_t stirred = 0;
    Tally tally;
    tally[Count::received] = arrivals.frames.size();
    for (const Frame& frame : arrivals.frames) {
        std::optional<Count> end = Count::ignored;
        if (carries_ipv4(frame.bytes)) {
            end = route(from.link, frame, now, arrivals);
        } else if (const auto message = Arp::parse(frame.bytes)) {
            const std::scoped_lock lock{from.mutex};
            from.egress.hear(*message, now);
            stirred |= 1U << port;
            end = Count::arp;
        }
        if (end) {
            ++tally[*end];
            arrivals.spent.push_back(frame);
        }
    }
    arrivals.frames.clear();
    {
        const std::scoped_lock lock{from.mutex};
        from.of_arrivals += tally;
    }
    for (std::uint32_t index = 0; index < ports_.size(); ++index) {
        if (auto& packets = arrivals.by_port[index]; !packets.empty()) {
            const std::scoped_lock lock{ports_[index].mutex};
            for (const auto& packet : packets) {
                if (!ports_[index].egress.add(packet)) {
                    arrivals.spent.push_back(packet.frame);
                }
            }
            packets.clear();
            stirred |= 1U << index;
        }
    }
    return stirred;
}

std::optional<Count> Fabric::route(const Link& from, const Frame& frame, Clock::time_point now,
                                   Arrivals& arrivals) const {
    if (!from.is_point_to_point && !is_addressed_to(frame.bytes, from.mac)) {
        return Count::ignored;
    }
    auto heading = read_heading(frame.bytes);
    if (!heading) {
        return Count::malformed;
    }
    const Route* way = routes_.find(heading->to);
    if (way != nullptr && heading->to == settings_.ports[way->port].address.address) {
        if (!answer_ping(frame.bytes, *heading)) {
            return Count::ignored;
        }
        way = routes_.find(heading->to);
    }
    constexpr Ipv4 first_multicast = 0xE0000000;
    if (heading->to >= first_multicast || (way != nullptr && !way->gateway && !way->network.has_host(heading->to))) {
        return Count::ignored;
    }
    if (way == nullptr) {
        return Count::unroutable;
    }
    if (heading->time_to_live <= 1) {
        return Count::expired;
    }
    if (heading->packet_bytes > ports_[way->port].link.mtu) {
        return Count::too_long;
    }
    set_time_to_live(frame.bytes, heading->time_to_live - 1);
    arrivals.by_port[way->port].push_back(
        {frame, *heading, way->gateway.value_or(heading->to), traffic_of(*heading), now});
    return std::nullopt;
}

Traffic Fabric::traffic_of(const Heading& heading) const {
    if (heading.is_acknowledgement) {
        return Traffic::acknowledgement;
    }
    const bool is_control = heading.payload_bytes < settings_.data_size.bytes || heading.protocol == IPPROTO_ICMP ||
                            is_control_port_[heading.from_port] || is_control_port_[heading.to_port];
    return is_control && !heading.is_fragment ? Traffic::control : Traffic::data;
}

Clock::time_point Fabric::take(std::uint32_t port, Clock::time_point now, std::size_t most, Egress::Batch& batch) {
    const std::scoped_lock lock{ports_[port].mutex};
    return ports_[port].egress.take(now, most, batch);
}

bool Fabric::holds_any_from(Clock::time_point before) {
    return std::ranges::any_of(ports_, [&](Port& port) {
        const std::scoped_lock lock{port.mutex};
        return port.egress.holds_any_from(before);
    });
}

bool Fabric::discard(std::uint32_t port, Clock::time_point before, std::vector<Frame>& spent) {
    const std::scoped_lock lock{ports_[port].mutex};
    return ports_[port].egress.discard(before, spent);
}

Tally Fabric::take_tally() {
    Tally tally;
    for (auto& port : ports_) {
        const std::scoped_lock lock{port.mutex};
        tally += port.egress.take_tally();
        tally += std::exchange(port.of_arrivals, {});
    }
    return tally;
}

std::vector<QueueAccount> Fabric::accounts() {
    std::vector<QueueAccount> all;
    for (auto& port : ports_) {
        const std::scoped_lock lock{port.mutex};
        port.egress.list_accounts(all);
    }
    return all;
}

void Fabric::reset_accounts() {
    for (auto& port : ports_) {
        const std::scoped_lock lock{port.mutex};
        port.egress.reset_accounts();
    }
}

}  // namespace daqling
