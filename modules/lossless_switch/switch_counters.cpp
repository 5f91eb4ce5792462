#include "modules/lossless_switch/switch_counters.hpp"

namespace daqling {
namespace {

struct CounterOfCount {
    Count count;
    std::string_view name;
    Effect effect = Effect::none;
    std::string_view meaning;
};

constexpr std::array<CounterOfCount, 15> counters_of_counts{{
    {Count::received, "received"},
    {Count::forwarded, "forwarded"},
    {Count::bypassed, "bypassed"},
    {Count::arp, "arp"},
    {Count::ignored, "ignored"},
    {Count::dropped, "dropped", Effect::loss, "packets found their queue full"},
    {Count::unroutable, "unroutable", Effect::loss, R"(packets had no route. See its "routes")"},
    {Count::unresolved, "unresolved", Effect::loss,
     R"(packets were for a host that does not answer ARP. Check the host, or list it in "neighbours")"},
    {Count::expired, "expired", Effect::loss, "packets had no time to live left. Look for a loop in the routes"},
    {Count::malformed, "malformed", Effect::loss, R"(packets had a wrong header, or were cut. See its "mtu")"},
    {Count::too_long, "too_long", Effect::loss, R"(packets were longer than the "mtu" of the port that they were for)"},
    {Count::unsent, "unsent", Effect::loss,
     "packets were still waiting 4 s after the end of the run, and were given up"},
    {Count::shared, "shared", Effect::none,
     R"(packets shared a queue with other destinations, as none was free. Raise "spare_queues")"},
    {Count::bindings, "bindings"},
    {Count::releases, "releases"},
}};

/// A module has room for 128 counters.
constexpr std::size_t most_queues_with_counters = 32;
constexpr std::size_t most_queues_in_the_report = 8;

}  // namespace

SwitchCounters::SwitchCounters(Context& context)
    : context_{context},
      card_dropped_{context.loss_counter(
          "card_dropped", R"(frames were dropped by a card. Raise "descriptors", or give the switch more cores)")},
      card_errors_{context.loss_counter("card_errors", "frames reached a card damaged, or it failed to send them")},
      queued_{context.counter("queued")},
      high_water_{context.counter("high_water")},
      bound_{context.counter("bound")} {
    for (const auto& [count, name, effect, meaning] : counters_of_counts) {
        counts_.emplace_back(count, context.counter(name, effect, meaning));
    }
}

void SwitchCounters::add(const Tally& tally, const Drops& drops) {
    for (auto& [count, counter] : counts_) {
        counter += tally[count];
    }
    card_dropped_ += drops.card;
    card_errors_ += drops.damaged;
}

void SwitchCounters::show(const std::vector<QueueAccount>& queues) {
    using Binding = QueueAccount::Binding;
    std::uint64_t queued = 0;
    std::uint64_t bound = 0;
    for (const auto& queue : queues) {
        queued += queue.depth;
        bound += queue.binding == Binding::fixed || queue.binding == Binding::detected ? 1 : 0;
        high_water_.set(std::max(high_water_.value(), queue.high_water));
        auto own = of_queues_.find(queue.destination);
        if (own == of_queues_.end() && of_queues_.size() < most_queues_with_counters) {
            std::string name = "queue_" + to_address(queue.destination).text();
            std::ranges::replace(name, '.', '_');
            const OfQueue counters{context_.counter(name + "_depth"), context_.counter(name + "_high_water"),
                                   context_.counter(name + "_dropped")};
            own = of_queues_.emplace(queue.destination, counters).first;
        }
        if (own != of_queues_.end()) {
            own->second.depth.set(queue.depth);
            own->second.high_water.set(queue.high_water);
            own->second.dropped.set(queue.dropped);
        }
    }
    queued_.set(queued);
    bound_.set(bound);
}

void SwitchCounters::report(const std::vector<QueueAccount>& queues) {
    std::size_t named = 0;
    for (const auto& queue : queues) {
        if (queue.dropped > 0 && named++ < most_queues_in_the_report) {
            const bool is_shared = queue.binding == QueueAccount::Binding::shared;
            context_.report(Effect::loss, fmt::format(R"(the {} {} holds {} packets, and dropped {}. Raise "{}")",
                                                      is_shared ? "shared queue of the port" : "queue for",
                                                      to_address(queue.destination).text(), queue.capacity,
                                                      queue.dropped, is_shared ? "spare_queues" : "depth"));
        }
    }
}

std::uint64_t losses_in(const Tally& tally, const Drops& drops) {
    std::uint64_t lost = drops.card + drops.damaged;
    for (const auto& counter : counters_of_counts) {
        lost += counter.effect == Effect::loss ? tally[counter.count] : 0;
    }
    return lost;
}

std::string table_of(const std::vector<QueueAccount>& queues) {
    constexpr std::array bindings{"fixed", "detected", "released", "shared"};
    std::string table = "destination,binding,capacity,depth,high_water,dropped,sent";
    for (const auto& queue : queues) {
        table += fmt::format("\n{},{},{},{},{},{},{}", to_address(queue.destination).text(),
                             bindings.at(static_cast<std::size_t>(queue.binding)), queue.capacity, queue.depth,
                             queue.high_water, queue.dropped, queue.sent);
    }
    return table;
}

}  // namespace daqling
