#include "modules/switch_fabric/egress.hpp"

#include <algorithm>

namespace daqling {
namespace {

using Binding = QueueAccount::Binding;

constexpr unsigned slot_bits = 16;
constexpr std::int64_t bytes_in_a_turn = 4096;
constexpr Duration longest_rest = std::chrono::milliseconds{50};
/// With more queues than this on a port, the account of one that is released is forgotten.
constexpr std::size_t most_accounts = 4096;

std::size_t slot_of(std::uint64_t key, std::uint64_t more = 0) {
    constexpr std::uint64_t golden_ratio = 0x9E3779B97F4A7C15;
    const std::uint64_t mixed = key * golden_ratio;
    return ((mixed ^ mixed >> 32U) + more) * golden_ratio >> (64 - slot_bits);
}

/// Fragments show no ports, so those between two hosts count as one flow.
std::size_t slot_of_flow(const Heading& heading, bool as_fragment) {
    const std::uint64_t ports = as_fragment ? 0 : std::uint64_t{heading.from_port} << 16U | heading.to_port;
    return slot_of(std::uint64_t{heading.from} << 32U | heading.to, ports << 8U | heading.protocol);
}

template <typename T>
void append(boost::circular_buffer<T>& line, const T& item) {
    if (line.full()) {
        line.set_capacity(std::max<std::size_t>(64, 2 * line.capacity()));
    }
    line.push_back(item);
}

/// Takes out those for which `take` returns true. It is called once for each, in order.
template <typename T, typename Take>
void take_out(boost::circular_buffer<T>& line, Take take) {
    line.erase(std::remove_if(line.begin(), line.end(), take), line.end());
}

}  // namespace

bool Stock::take() {
    std::uint32_t left = left_;
    while (left > 0 && !left_.compare_exchange_weak(left, left - 1)) {
    }
    return left > 0;
}

Egress::Egress(const FabricSettings& settings, std::uint32_t port, MacAddress mac, Stocks& stocks)
    : settings_{settings},
      mac_{mac},
      stocks_{stocks},
      neighbours_{settings.ports[port].address, mac},
      shared_{make_queue(settings.ports[port].address.address, Binding::shared, {})},
      queued_by_flow_(1U << slot_bits),
      shared_by_destination_(1U << slot_bits) {
    for (const auto& [address, its_mac] : settings.neighbours.macs) {
        if (settings.port_of(address) == port) {
            neighbours_.fix(address, its_mac);
        }
    }
}

Egress::Queue Egress::make_queue(Ipv4 destination, Binding binding, const FixedQueues::Limits& limits) const {
    return {{destination, binding, limits.depth.value_or(settings_.depth)},
            {limits.rate.value_or(settings_.rate).per_second, settings_.rate_burst.bytes},
            Line{}};
}

void Egress::fix_queue(Ipv4 destination, const FixedQueues::Limits& limits) {
    queues_.emplace(destination, make_queue(destination, Binding::fixed, limits));
}

bool Egress::add(const RoutedPacket& packet) {
    const auto standing = neighbours_.want(packet.next_hop);
    if (standing == Neighbours::Standing::no_room) {
        ++tally_[Count::unresolved];
        return false;
    }
    if (packet.traffic == Traffic::data || (packet.traffic == Traffic::control && would_overtake(packet.heading))) {
        return enqueue(packet);
    }
    const bool is_known = standing == Neighbours::Standing::known;
    Line& line = is_known ? bypass_ : held_;
    if (line.size() >= (is_known ? bypass_depth : most_held) ||
        bypass_.size() + held_.size() >= bypass_depth + most_held) {
        ++tally_[is_known ? Count::dropped : Count::unresolved];
        return false;
    }
    append(line, packet);
    return true;
}

bool Egress::would_overtake(const Heading& heading) const {
    return queued_by_flow_[slot_of_flow(heading, false)] > 0 || queued_by_flow_[slot_of_flow(heading, true)] > 0;
}

Egress::Queue& Egress::queue_for(Ipv4 destination) {
    auto found = queues_.find(destination);
    if (found != queues_.end() && found->second.account.binding != Binding::released) {
        return found->second;
    }
    // In a queue of its own, it would overtake its packets in the shared one.
    if (shared_by_destination_[slot_of(destination)] > 0 || !stocks_.spare_queues.take()) {
        return shared_;
    }
    if (found == queues_.end()) {
        found = queues_.emplace(destination, make_queue(destination, Binding::released, {})).first;
    }
    found->second.account.binding = Binding::detected;
    ++tally_[Count::bindings];
    return found->second;
}

bool Egress::enqueue(const RoutedPacket& packet) {
    Queue& queue = queue_for(packet.heading.to);
    const bool is_shared = &queue == &shared_;
    if (is_shared ? !stocks_.shared_room.take() : queue.line.size() >= queue.account.capacity) {
        ++queue.account.dropped;
        ++tally_[Count::dropped];
        return false;
    }
    if (queue.line.empty()) {
        append(turns_, &queue);
    }
    append(queue.line, packet);
    queue.last_used = packet.arrived;
    queue.account.high_water = std::max(queue.account.high_water, ++queue.account.depth);
    ++queued_by_flow_[slot_of_flow(packet.heading, packet.heading.is_fragment)];
    if (is_shared) {
        ++shared_by_destination_[slot_of(packet.heading.to)];
        ++tally_[Count::shared];
    }
    return true;
}

void Egress::note_leaving(Queue& queue, const RoutedPacket& packet) {
    --queue.account.depth;
    --queued_by_flow_[slot_of_flow(packet.heading, packet.heading.is_fragment)];
    if (&queue == &shared_) {
        --shared_by_destination_[slot_of(packet.heading.to)];
        stocks_.shared_room.give_back();
    }
}

void Egress::hear(const Arp& message, Clock::time_point now) {
    if (neighbours_.hear(message, now)) {
        take_out(held_, [&](const RoutedPacket& packet) {
            const bool can_go = packet.next_hop == message.from.number();
            if (can_go) {
                append(bypass_, packet);
            }
            return can_go;
        });
    }
}

template <typename Condition>
void Egress::remove_if(Condition condition, Count reason, std::vector<Frame>& spent) {
    const auto sift = [&](Line& line, Queue* queue) {
        take_out(line, [&](const RoutedPacket& packet) {
            if (!condition(packet)) {
                return false;
            }
            if (queue != nullptr) {
                note_leaving(*queue, packet);
            }
            ++tally_[reason];
            spent.push_back(packet.frame);
            return true;
        });
    };
    sift(bypass_, nullptr);
    sift(held_, nullptr);
    for (Queue* queue : turns_) {
        sift(queue->line, queue);
    }
    take_out(turns_, [](const Queue* queue) { return queue->line.empty(); });
}

Clock::time_point Egress::take(Clock::time_point now, std::size_t most, Batch& batch) {
    if (auto silent = neighbours_.tick(now); !silent.empty()) {
        std::ranges::sort(silent);
        remove_if([&](const RoutedPacket& packet) { return std::ranges::binary_search(silent, packet.next_hop); },
                  Count::unresolved, batch.spent);
    }
    batch.messages = neighbours_.take_messages();
    release_idle_queues(now);
    earliest_in_batch_ = most > 0 ? Clock::time_point::max() : earliest_in_batch_;

    // The bypass is emptied first, so data never overtake an earlier packet of their flow that went there.
    for (; !bypass_.empty() && batch.frames.size() < most && emit(bypass_.front(), batch); bypass_.pop_front()) {
        ++tally_[Count::bypassed];
    }
    auto next = now + longest_rest;
    for (std::size_t passed = 0; passed < turns_.size() && batch.frames.size() < most;) {
        Queue* queue = turns_.front();
        if (serve(*queue, now, most, batch)) {
            passed = 0;
        } else {
            ++passed;
            next = queue->limit.allows(now) ? next : std::min(next, queue->limit.next_look());
        }
        if (queue->line.empty()) {
            turns_.pop_front();
        } else if (queue->credit <= 0 || batch.frames.size() < most) {
            turns_.pop_front();
            turns_.push_back(queue);
        }
    }
    return batch.frames.size() < most ? next : now;
}

bool Egress::emit(const RoutedPacket& packet, Batch& batch) {
    const MacAddress* next_hop = neighbours_.find(packet.next_hop);
    if (next_hop != nullptr) {
        set_macs(packet.frame.bytes, mac_, *next_hop);
        batch.frames.push_back(packet.frame);
        earliest_in_batch_ = std::min(earliest_in_batch_, packet.arrived);
    }
    return next_hop != nullptr;
}

bool Egress::serve(Queue& queue, Clock::time_point now, std::size_t most, Batch& batch) {
    if (!queue.limit.allows(now) || neighbours_.find(queue.line.front().next_hop) == nullptr) {
        return false;
    }
    // What it overdraws is taken from its next turns, so queues get equal bytes whatever their packets' sizes.
    queue.credit += queue.credit <= 0 ? bytes_in_a_turn : 0;
    while (!queue.line.empty() && queue.credit > 0 && batch.frames.size() < most && queue.limit.allows(now) &&
           emit(queue.line.front(), batch)) {
        const std::size_t bytes = wire_bytes(queue.line.front().frame.bytes.size());
        queue.limit.spend(bytes, now);
        queue.credit -= static_cast<std::int64_t>(bytes);
        queue.last_used = now;
        ++queue.account.sent;
        note_leaving(queue, queue.line.front());
        queue.line.pop_front();
    }
    return true;
}

void Egress::release_idle_queues(Clock::time_point now) {
    if (now < next_release_) {
        return;
    }
    next_release_ = now + std::min(longest_rest, settings_.release_after);
    for (auto each = queues_.begin(); each != queues_.end();) {
        Queue& queue = each->second;
        const bool is_idle = queue.account.binding == Binding::detected && queue.line.empty() &&
                             now - queue.last_used >= settings_.release_after;
        if (is_idle) {
            queue.account.binding = Binding::released;
            queue.line.set_capacity(0);
            stocks_.spare_queues.give_back();
            ++tally_[Count::releases];
        }
        each = is_idle && queues_.size() > most_accounts ? queues_.erase(each) : std::next(each);
    }
}

bool Egress::holds_any_from(Clock::time_point before) const {
    const auto is_early = [&](const RoutedPacket& packet) { return packet.arrived < before; };
    return earliest_in_batch_ < before || std::ranges::any_of(bypass_, is_early) ||
           std::ranges::any_of(held_, is_early) ||
           std::ranges::any_of(turns_, [&](const Queue* queue) { return is_early(queue->line.front()); });
}

bool Egress::discard(Clock::time_point before, std::vector<Frame>& spent) {
    remove_if([&](const RoutedPacket& packet) { return packet.arrived < before; }, Count::unsent, spent);
    return std::exchange(earliest_in_batch_, Clock::time_point::max()) < before;
}

void Egress::list_accounts(std::vector<QueueAccount>& accounts) const {
    for (const auto& [destination, queue] : queues_) {
        accounts.push_back(queue.account);
    }
    if (shared_.account.high_water + shared_.account.dropped > 0) {
        accounts.push_back(shared_.account);
    }
}

void Egress::reset_accounts() {
    std::erase_if(queues_, [](const auto& each) { return each.second.account.binding == Binding::released; });
    const auto reset = [](QueueAccount& account) {
        account.high_water = account.depth;
        account.dropped = account.sent = 0;
    };
    reset(shared_.account);
    for (auto& [destination, queue] : queues_) {
        reset(queue.account);
    }
}

}  // namespace daqling
