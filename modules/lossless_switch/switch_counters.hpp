#pragma once

#include <map>

#include "modules/packet_path/device.hpp"
#include "modules/switch_fabric/egress.hpp"

namespace daqling {

/// Shows what a switch has counted, and the state of its queues.
class SwitchCounters {
public:
    explicit SwitchCounters(Context& context);

    void add(const Tally& tally, const Drops& drops);
    void show(const std::vector<QueueAccount>& queues);
    /// Names the queues that have overflowed.
    void report(const std::vector<QueueAccount>& queues);

private:
    struct OfQueue {
        Counter depth;
        Counter high_water;
        Counter dropped;
    };

    Context& context_;
    std::vector<std::pair<Count, Counter>> counts_;
    Counter card_dropped_;
    Counter card_errors_;
    Counter queued_;
    Counter high_water_;
    Counter bound_;
    std::map<Ipv4, OfQueue> of_queues_;
};

/// How many of the frames were lost.
std::uint64_t losses_in(const Tally& tally, const Drops& drops);

/// As CSV, with a line of headings.
std::string table_of(const std::vector<QueueAccount>& queues);

}  // namespace daqling
