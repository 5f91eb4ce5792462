#include "modules/latency_buffer/held_stream.hpp"

#include <algorithm>

namespace daqling {

HeldStream::HeldStream(Input& input, bool evicts, Context& context)
    : input_{input},
      context_{context},
      evicts_{evicts},
      // A live source would drop its newest data once the ring is full, so the oldest are given up before that.
      room_bytes_{evicts ? input.ring_bytes() / 8 * 7 : input.ring_bytes()},
      late_{context.loss_counter("late",
                                 "fragments came behind the watermark or with a corrupt time, and may be in no event")},
      evicted_{
          context.counter("evicted", Effect::irreproducible,
                          "fragments were given up before the trigger had passed them, as their ring was nearly full")},
      visited_{context.counter("visited")},
      gauge_{room_bytes_},
      held_from_{input.position()},
      given_up_until_{has_joined_late(input) ? input.stated_watermark() : 0} {}

bool HeldStream::is_held_data(const Record& record) const {
    return record.is_data() && !record.has(flag::mistimed) && input_.picks(record);
}

void HeldStream::read(Ticks floor, TurnCheck& turns, std::size_t index) {
    const Ticks newest = newest_;
    while (const Record* record = input_.peek()) {
        turns.see(index, *record);
        take(*record, floor);
        input_.pop(*record);
    }
    if (newest_ > newest) {
        gauge_.note(input_.position(), newest_);
    }
}

void HeldStream::take(const Record& record, Ticks floor) {
    if (record.has(flag::mistimed)) {
        late_ += record.has(flag::duplicate) ? 0 : 1;
        return;
    }
    if (record.is_data() || record.kind == Kind::absence) {
        // A window from before what has been given up is lost whatever its holes.
        follow(record, window_.begin < window_.end ? std::min(given_up_until_, window_.begin) : given_up_until_);
    }
    if (!record.is_data()) {
        return;
    }
    const Position position = input_.position();
    const Window time = time_of(record);
    if (const Ticks watermark = std::max(input_.stated_watermark(), answered_until_); time.begin < watermark) {
        late_ += record.has(flag::duplicate) ? 0 : 1;
        stragglers_.push_back({position, watermark});
    }
    newest_ = std::max(newest_, time.end);
    if (time.end > floor || time.overlaps(window_)) {
        index_.add({position, position + record.bytes().size()}, time);
    } else {
        given_up_until_ = std::max(given_up_until_, time.end);
    }
}

void HeldStream::release(Ticks floor) {
    const Position keep_from =
        evicts_ && context_.must_spare(input_) ? saturating_subtract(input_.head(), room_bytes_) : 0;
    oldest_ = end_of_time;
    while (held_from_ < input_.position()) {
        const Record& record = input_.held_at(held_from_);
        if (is_held_data(record)) {
            const Window time = time_of(record);
            const bool due = is_due(held_from_, time);
            const bool needed = due || time.end > floor;
            if (needed && held_from_ >= keep_from) {
                oldest_ = time.begin;
                break;
            }
            evicted_ += needed ? 1 : 0;
            has_given_up_ = has_given_up_ || due;
            given_up_until_ = std::max(given_up_until_, time.end);
        }
        held_from_ += record.bytes().size();
    }
    while (!stragglers_.empty() && stragglers_.front().position < held_from_) {
        stragglers_.pop_front();
    }
    cursor_ = std::max(cursor_, held_from_);
    index_.forget_before(held_from_);
    input_.hold_from(held_from_);
}

void HeldStream::set_silent(bool silent) {
    if (!std::exchange(silent_, silent) && silent) {
        fall_silent();
    }
}

void HeldStream::open(Window window) {
    window_ = window;
    cursor_ = stretch_end_ = held_from_;
    found_until_ = 0;
    has_given_up_ = window.begin < given_up_until_;
}

const Record* HeldStream::find() {
    std::uint64_t visited = 0;
    const Record* found = nullptr;
    while (found == nullptr && cursor_ < input_.position()) {
        if (cursor_ >= stretch_end_) {
            const auto stretch = index_.find(window_, cursor_, visited);
            cursor_ = stretch ? std::max(cursor_, stretch->begin) : input_.position();
            stretch_end_ = stretch ? stretch->end : cursor_;
            continue;
        }
        const Record& record = input_.held_at(cursor_);
        ++visited;
        if (record.kind == Kind::watermark) {
            found_until_ = std::max(found_until_, record.timestamp);
        } else if (is_held_data(record) && time_of(record).overlaps(window_)) {
            found = came_too_late(cursor_) ? nullptr : &record;
            if (found == nullptr && !record.has(flag::duplicate)) {
                too_late_.push_back({record.source, Absence::lost});
            }
        }
        cursor_ += found == nullptr ? record.bytes().size() : 0;
    }
    visited_ += visited;
    found_until_ = found == nullptr ? input_.stated_watermark() : found_until_;
    return found;
}

bool HeldStream::came_too_late(Position position) const {
    // A quicker trigger would have had its answer without it, and an event must not depend on that.
    const auto straggler = std::ranges::lower_bound(stragglers_, position, {}, &Straggler::position);
    return straggler != stragglers_.end() && straggler->position == position && straggler->watermark >= window_.end;
}

void HeldStream::close(std::vector<Missing>& missing) {
    if (silent_) {
        answered_until_ = std::max(answered_until_, window_.end);
    }
    judge(has_given_up_ ? std::optional{Absence::lost} : std::nullopt, missing);
    std::ranges::copy_if(too_late_, std::back_inserter(missing),
                         [&](const Missing& late) { return input_.stream().expects(late.source); });
    too_late_.clear();
    window_ = {};
}

}  // namespace daqling
