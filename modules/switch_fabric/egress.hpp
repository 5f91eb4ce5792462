#pragma once

#include <atomic>
#include <boost/circular_buffer.hpp>
#include <map>

#include "modules/switch_fabric/fabric_settings.hpp"
#include "modules/switch_fabric/ip_frame.hpp"
#include "modules/switch_fabric/neighbours.hpp"
#include "modules/switch_fabric/rate_limit.hpp"
#include "modules/switch_fabric/tally.hpp"

namespace daqling {

/// A frame where it was received. The switch changes it there, and never copies it.
struct Frame {
    std::span<std::byte> bytes;
    void* buffer = nullptr;  ///< For its owner to know it by.
};

enum class Traffic : std::uint8_t {
    acknowledgement,  ///< Always bypasses the queues.
    control,          ///< Bypasses them, unless that would overtake a packet of its own flow.
    data,
};

struct RoutedPacket {
    Frame frame;
    Heading heading;
    Ipv4 next_hop = 0;
    Traffic traffic = Traffic::data;
    Clock::time_point arrived;
};

/// Something of which all ports of a switch draw from one stock.
class Stock {
public:
    explicit Stock(std::uint32_t count) : left_{count} {}

    bool take();
    void give_back() { ++left_; }

private:
    std::atomic<std::uint32_t> left_;
};

struct QueueAccount {
    enum class Binding : std::uint8_t { fixed, detected, released, shared };

    Ipv4 destination = 0;  ///< For a shared queue, the port's own address.
    Binding binding = Binding::released;
    std::uint32_t capacity = 0;
    std::uint64_t depth = 0;
    std::uint64_t high_water = 0;
    std::uint64_t dropped = 0;
    std::uint64_t sent = 0;
};

/// All that waits to leave by one port. It is for one thread at a time.
class Egress {
public:
    static constexpr std::size_t bypass_depth = 4096;
    /// For control packets whose next hop has not answered ARP yet. Data wait for that in their queue.
    static constexpr std::size_t most_held = 512;

    struct Stocks {
        Stock spare_queues;
        /// For the packets of destinations that found no spare queue.
        Stock shared_room;
    };

    /// What one call of `take` gives.
    struct Batch {
        std::vector<Arp> messages;
        std::vector<Frame> frames;
        /// Those that it has given up on.
        std::vector<Frame> spent;
    };

    Egress(const FabricSettings& settings, std::uint32_t port, MacAddress mac, Stocks& stocks);

    /// Binds a queue for good.
    void fix_queue(Ipv4 destination, const FixedQueues::Limits& limits);

    /// Returns false if it has dropped the packet.
    bool add(const RoutedPacket& packet);
    void hear(const Arp& message, Clock::time_point now);
    /// Adds frames that may leave now until there are `most`, in the order in which they must. Returns when to call
    /// again, if nothing is added or heard before.
    Clock::time_point take(Clock::time_point now, std::size_t most, Batch& batch);

    /// The frames of the last batch count as held until a call of `take` asks for more.
    [[nodiscard]] bool holds_any_from(Clock::time_point before) const;
    /// Gives up on those, as `unsent`. Returns whether the last batch has any of them.
    bool discard(Clock::time_point before, std::vector<Frame>& spent);

    /// What it has counted since the last call.
    Tally take_tally() { return std::exchange(tally_, {}); }
    void list_accounts(std::vector<QueueAccount>& accounts) const;
    void reset_accounts();

private:
    /// It grows as it is needed, and then allocates no more.
    using Line = boost::circular_buffer<RoutedPacket>;

    struct Queue {
        QueueAccount account;
        RateLimit limit;
        Line line;
        std::int64_t credit = 0;  ///< The bytes left of its turn.
        Clock::time_point last_used;
    };

    Queue make_queue(Ipv4 destination, QueueAccount::Binding binding, const FixedQueues::Limits& limits) const;
    Queue& queue_for(Ipv4 destination);
    bool enqueue(const RoutedPacket& packet);
    void note_leaving(Queue& queue, const RoutedPacket& packet);
    [[nodiscard]] bool would_overtake(const Heading& heading) const;

    /// Returns false if its next hop is not known.
    bool emit(const RoutedPacket& packet, Batch& batch);
    /// Returns false if it can send nothing now.
    bool serve(Queue& queue, Clock::time_point now, std::size_t most, Batch& batch);
    void release_idle_queues(Clock::time_point now);
    template <typename Condition>
    void remove_if(Condition condition, Count reason, std::vector<Frame>& spent);

    const FabricSettings& settings_;
    MacAddress mac_;
    Stocks& stocks_;
    Neighbours neighbours_;
    Line bypass_;
    Line held_;
    std::map<Ipv4, Queue> queues_;
    Queue shared_;
    /// The queues that are not empty, in the order of their turns.
    boost::circular_buffer<Queue*> turns_;
    /// How many packets are in the queues, by a hash of their flow. A collision makes one wait that need not.
    std::vector<std::uint32_t> queued_by_flow_;
    /// The same for the shared queue, by destination.
    std::vector<std::uint32_t> shared_by_destination_;
    Clock::time_point earliest_in_batch_ = Clock::time_point::max();
    Clock::time_point next_release_ = Clock::time_point::min();
    Tally tally_;
};

}  // namespace daqling
