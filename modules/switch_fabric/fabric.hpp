#pragma once

#include <deque>
#include <mutex>

#include "modules/switch_fabric/egress.hpp"

namespace daqling {

/// A switch without its devices: frames go in by port, and come out by port. It reads no clock.
///
/// Any thread may call it. A flow keeps its order if one thread at a time receives it, and one sends for each port.
class Fabric {
public:
    /// What it must know of a port's device.
    struct Link {
        MacAddress mac;
        std::size_t mtu = 1500;
        /// It has one other end, which need not know its MAC address.
        bool is_point_to_point = false;
    };

    /// One thread's frames from one port, and the room to sort them in.
    struct Arrivals {
        std::vector<Frame> frames;
        /// Those that the fabric has not kept.
        std::vector<Frame> spent;
        std::array<std::vector<RoutedPacket>, FabricSettings::most_ports> by_port;
    };

    Fabric(const FabricSettings& settings, const std::vector<Link>& links);

    /// The most frames that it can hold at once. With as many buffers, no queue can take another's.
    static std::uint64_t most_frames(const FabricSettings& settings);

    /// Takes the frames out of `arrivals`. Returns a bit for each port that may have more to send now.
    std::uint32_t receive(std::uint32_t port, Arrivals& arrivals, Clock::time_point now);
    /// As `Egress::take`. The caller counts what becomes of the frames.
    Clock::time_point take(std::uint32_t port, Clock::time_point now, std::size_t most, Egress::Batch& batch);

    [[nodiscard]] bool holds_any_from(Clock::time_point before);
    /// As `Egress::discard`.
    bool discard(std::uint32_t port, Clock::time_point before, std::vector<Frame>& spent);

    /// What it has counted since the last call.
    Tally take_tally();
    /// By port, and then by destination.
    [[nodiscard]] std::vector<QueueAccount> accounts();
    void reset_accounts();

private:
    struct Port {
        Port(const FabricSettings& settings, std::uint32_t index, const Link& its_link, Egress::Stocks& stocks)
            : link{its_link}, egress{settings, index, its_link.mac, stocks} {}

        const Link link;
        /// Taken once for a burst, and never together with another.
        std::mutex mutex;
        Egress egress;
        Tally of_arrivals;
    };

    /// Puts the frame with those for its port, or returns why not.
    std::optional<Count> route(const Link& from, const Frame& frame, Clock::time_point now, Arrivals& arrivals) const;
    [[nodiscard]] Traffic traffic_of(const Heading& heading) const;

    const FabricSettings settings_;
    const RouteTable routes_;
    std::vector<bool> is_control_port_;
    Egress::Stocks stocks_;
    std::deque<Port> ports_;
};

}  // namespace daqling
