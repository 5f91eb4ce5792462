#include "daqling_core/module/event_order.hpp"

namespace daqling {
namespace {

/// Less than it takes the controller to call a graph deadlocked.
constexpr Duration wait_for_lower_numbers = std::chrono::seconds{1};

}  // namespace

bool EventOrder::is_next(std::span<Input> inputs, std::size_t input, const Record& record, Duration now) {
    if (std::ranges::any_of(inputs, &Input::is_within_event)) {
        // Behind a watermark may lie the event of another replica, which must be passed over meanwhile.
        return inputs[input].is_within_event() || record.kind == Kind::watermark;
    }
    if (record.kind != Kind::event_open || inputs[input].replica_of().empty() || inputs[input].is_sampling()) {
        return true;
    }
    lanes_.resize(inputs.size());
    lanes_[input].is_quiet = false;
    std::uint64_t& next = next_numbers_.try_emplace(inputs[input].replica_of(), replica_.index).first->second;
    if (record.sequence > next && !may_open(inputs, input, record.sequence, now)) {
        return false;
    }
    disturbed_ = disturbed_ || record.sequence + replica_.count < next;
    next = std::max(next, record.sequence + replica_.count);
    return true;
}

bool EventOrder::may_open(std::span<Input> inputs, std::size_t input, std::uint64_t number, Duration now) {
    Lane& lane = lanes_[input];
    if (inputs[input].position() >= lane.waiting_until) {
        lane.waiting_since = now;
        lane.waiting_until = inputs[input].head();
    }
    const bool has_waited = now - lane.waiting_since >= wait_for_lower_numbers;
    for (std::size_t other = 0; other < inputs.size(); ++other) {
        if (other == input || inputs[other].replica_of() != inputs[input].replica_of()) {
            continue;
        }
        const Record* shown = inputs[other].peek();
        if (shown != nullptr && shown->kind == Kind::event_open) {
            if (shown->sequence < number) {
                return false;
            }
        } else if (!inputs[other].ended() && !lanes_[other].is_quiet) {
            // If this module is what is slow, the lower number may already be in the other's ring.
            const bool may_have_one =
                !inputs[other].is_drained() && (shown == nullptr || shown->kind != Kind::watermark ||
                                                inputs[other].watermark() <= inputs[input].watermark());
            if (!has_waited || may_have_one || inputs[other].is_kept_by_network()) {
                return false;
            }
            lanes_[other].is_quiet = inputs[input].is_held_back();
        }
    }
    return true;
}

}  // namespace daqling
