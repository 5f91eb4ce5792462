#include "modules/file_reader/source_queues.hpp"

#include <algorithm>
#include <ranges>

namespace daqling {
namespace {

constexpr std::size_t packets_in_all_queues = 1U << 17U;

}  // namespace

SourceQueues::SourceQueues(Packets& file, const Survey& survey, Ticks max_lag, Counter malformed)
    : file_{file},
      max_lag_{max_lag},
      malformed_{malformed},
      capacity_{
          std::max(2 * disorder_allowed, packets_in_all_queues / std::max<std::size_t>(1, survey.sources.size()))} {
    queues_.reserve(survey.sources.size());
    for (const auto& [id, extent] : survey.sources) {
        queues_.push_back({SequenceTracker{file.format()}, extent.first, extent.last_offset, extent.time_shift});
        by_id_[id] = &queues_.back();
    }
}

const SourceQueues::Packet* SourceQueues::front(std::size_t source) {
    Queue& queue = queues_[source];
    if (queue.packets.size() <= disorder_allowed && !queue.exhausted()) {
        scan(queue);
    }
    return queue.packets.empty() ? nullptr : &queue.packets.front();
}

Ticks SourceQueues::earliest_ahead(std::size_t source) const {
    Ticks earliest = end_of_time;
    for (const auto& packet : queues_[source].packets | std::views::take(disorder_allowed + 1)) {
        if (packet.placement.time_went_back && earliest != end_of_time) {
            break;
        }
        if ((packet.placement.flags & flag::mistimed) == 0) {
            earliest = std::min(earliest, packet.placement.timestamp);
        }
    }
    return earliest == end_of_time ? 0 : earliest;
}

bool SourceQueues::fills_gap_before(std::size_t source, std::uint64_t sequence) const {
    return std::ranges::any_of(
        queues_[source].packets | std::views::take(disorder_allowed + 1), [&](const Packet& packet) {
            return (packet.placement.flags & flag::reordered) != 0 && packet.placement.sequence < sequence;
        });
}

void SourceQueues::scan(Queue& wanted) {
    ++scans_;
    const FilePosition start = wanted.next;
    FilePosition position = start;
    // A queue can take part if nothing of it lies unread before the start, and nothing from here on has been read.
    const auto takes_part = [&](const Queue& queue) {
        return queue.next.offset >= start.offset && queue.next.offset <= position.offset &&
               queue.overflowed_in != scans_;
    };
    // A scan ends with a look at every queue, so it goes on for at least as many packets.
    const auto worth_going_on = [&] {
        return wanted.packets.size() <= disorder_allowed ||
               (position.index - start.index < queues_.size() && wanted.packets.size() < capacity_);
    };
    while (!wanted.exhausted() && worth_going_on()) {
        const auto packet = file_.locate(position);
        const auto owner = packet ? by_id_.find(packet->stamp.source) : by_id_.end();
        if (!packet || owner == by_id_.end() || position.offset > wanted.last_offset) {
            throw Error{"its file has changed since the topology was checked"};
        }
        Queue& queue = *owner->second;
        if (takes_part(queue) && queue.packets.size() >= capacity_) {
            queue.next = position;
            queue.overflowed_in = scans_;
        } else if (takes_part(queue)) {
            queue.next = packet->next();
            judge(queue, *packet);
        }
        position = packet->next();
    }
    for (auto& queue : queues_) {
        if (takes_part(queue)) {
            queue.next = position;
        }
    }
}

void SourceQueues::judge(Queue& queue, const LocatedPacket& packet) {
    const auto verdict = packet.resumes ? SequenceTracker::Verdict{.packet = resume(queue, packet, *packet.resumes)}
                                        : queue.tracker.judge(packet.stamp);
    malformed_ += verdict.suspect_malformed ? 1 : 0;
    if (verdict.suspect) {
        append(queue, queue.suspect, *verdict.suspect);
    }
    if (verdict.packet) {
        append(queue, packet, *verdict.packet);
    } else if (queue.exhausted()) {
        ++malformed_;
    } else {
        queue.suspect = packet;
    }
    // A first time far before the next two is not a time at all: many boards send one packet before their clock is set.
    constexpr Ticks wild_factor = 1000;
    if (const auto& first = queue.packets; ++queue.judged == 3 && first.size() == 3 && file_.format().span == 0) {
        const Ticks leap = saturating_subtract(first[1].placement.timestamp, first[0].placement.timestamp);
        const Ticks step = first[2].placement.timestamp - first[1].placement.timestamp;
        if (leap / wild_factor > std::max(max_lag_, step)) {
            flag_mistimed(queue, 3);
        }
    }
    if (queue.exhausted() && queue.tracker.ends_with_wild_time(max_lag_)) {
        flag_mistimed(queue, 1);
    }
}

Placement SourceQueues::resume(Queue& queue, const LocatedPacket& packet, std::uint64_t lost) {
    const auto before = queue.tracker.bookmark();
    malformed_ += queue.tracker.has_suspect() ? 1 : 0;
    queue.tracker = SequenceTracker{file_.format()};
    Placement placement = queue.tracker.judge(packet.stamp).packet.value_or(Placement{});
    queue.sequence_shift += before.sequence + 1 + lost - placement.sequence;
    placement.lost = static_cast<std::int64_t>(lost);
    placement.flags = flag::resync;
    placement.time_went_back = placement.timestamp < before.time;
    return placement;
}

void SourceQueues::append(Queue& queue, const LocatedPacket& packet, Placement placement) {
    if (placement.mistimed_before > 0) {
        flag_mistimed(queue, placement.mistimed_before);
    }
    placement.timestamp += queue.time_shift;
    placement.sequence += queue.sequence_shift;
    queue.packets.push_back({packet.position.offset, packet.size, placement});
}

void SourceQueues::flag_mistimed(Queue& queue, std::size_t places_back) {
    for (auto& earlier : queue.packets | std::views::reverse) {
        if ((earlier.placement.flags & (flag::duplicate | flag::reordered)) == 0 && --places_back == 0) {
            earlier.placement.flags |= flag::mistimed;
            return;
        }
    }
}

}  // namespace daqling
