// How far each input is read.

#include "modules/event_builder/matcher.hpp"

namespace daqling {

Matcher::Matcher(const BuilderSettings& settings, Context& context, Match match)
    : context_{context},
      settings_{settings},
      by_time_{match == Match::timestamp},
      clock_hz_{context.output().stream().clock_hz},
      window_{by_time_ ? settings.window.value_or(DataSpan{}).ticks(clock_hz_) : 0},
      lowest_offset_{settings.offsets.extremes(clock_hz_).first},
      events_{settings, context, context.replica()},
      slips_{settings.window ? std::optional{settings.window->ticks(clock_hz_)} : std::nullopt} {
    if (!by_time_) {
        slipped_ = context.loss_counter("slipped", "events have a source whose time is that of another trigger");
    }
    for (auto& input : context.inputs()) {
        Lane& lane = lanes_.emplace_back(input, clock_hz_);
        lane.is_learning = lane.is_learning && !by_time_;  // The reader's watermark waits for new sources.
        if (lane.has_events) {
            const auto twin =
                std::ranges::find_if(lanes_, [&](const Lane& other) { return share_events(input, other.input); });
            lane.builder = twin != lanes_.end() && &*twin != &lane
                               ? twin->builder
                               : &sources_.emplace_back(MatchedSource{.lane = &lane});
        }
        for (const auto id : input.sources()) {
            source_of(lane, id);
        }
    }
}

Progress Matcher::step() {
    now_ = context_.elapsed();
    wake_after_.reset();
    for (auto& lane : lanes_) {
        lane.note_arrivals(now_);
    }
    while (build()) {
    }
    bool all_ended = !has_event();
    for (auto& lane : lanes_) {
        take_watermarks(lane);
        lane.input.hold_from(lane.oldest());
        all_ended = all_ended && lane.input.ended();
    }
    if (!all_ended) {
        state_watermark();
        return Progress::idle(wake_after_);
    }
    for (const auto& lane : lanes_) {
        // Its sources were to be learned, so no event could name them.
        if (lane.last == nullptr && lane.builder == nullptr && count_ > 0 && !settings_.min_sources) {
            context_.report(Effect::loss,
                            fmt::format(R"(nothing came from "{}", so no event has it)", lane.input.name()));
        }
    }
    events_.finish();
    return Progress::done();
}

bool Matcher::build() {
    if (!has_event()) {
        build_rows();
        begin_from_waiting();
    }
    bool wants_opening = false;
    bool is_blocked = false;
    bool holds_up_a_producer = false;
    for (auto& lane : lanes_) {
        // Reading out of turn changes no result once the event is certain, and may be what the lane in turn waits for.
        if (is_blocked && !(lane.input.is_held_back() && (has_event() ? is_certain() : offers_next(lane)))) {
            continue;
        }
        const std::uint64_t serial = serial_;
        const Outcome outcome = lane.has_events ? read_events(lane) : read_fragments(lane);
        if (serial_ != serial && &lane != &lanes_.front()) {
            return true;  // There is an earlier event, about which the lanes before this one have not been asked.
        }
        is_blocked = is_blocked || (outcome == Outcome::blocked && !may_give_up(lane));
        if (outcome == Outcome::wants_opening) {
            wants_opening = true;
            holds_up_a_producer = holds_up_a_producer || lane.input.is_held_back();
        }
    }
    if (!has_event() || (is_blocked && !(holds_up_a_producer && is_certain()))) {
        return false;
    }
    if (!events_.is_open()) {
        open();
    }
    if (!wants_opening) {
        close();
    }
    return true;
}

bool Matcher::is_next(Key key) const { return !by_time_ && (key == done_ + 1 || (key == 0 && reference_range_ == 0)); }

bool Matcher::offers_next(Lane& lane) const {
    const Record* record = lane.has_events ? lane.input.peek() : nullptr;
    return record != nullptr && record->kind == Kind::event_open && is_next(record->sequence + lane.builder->shift);
}

void Matcher::state_watermark() {
    // Seldom, as it goes to disk: it is for a builder behind this one, which must not wait in vain between rare events.
    const auto has_moved_far = [](const Lane& lane) {
        return lane.input.position() - lane.stated_at > lane.input.ring_bytes() / 16;
    };
    if (!by_time_ || events_.is_open() || std::ranges::none_of(lanes_, has_moved_far)) {
        return;
    }
    Key earliest = first_;
    for (auto& lane : lanes_) {
        earliest = std::min(earliest, lane.input.ended() ? highest_key : floor_of(lane));
        lane.stated_at = lane.input.position();
    }
    context_.output().watermark(static_cast<Ticks>(std::clamp<Key>(earliest + lift_.value_or(0), 0, end_of_time)));
}

Matcher::Outcome Matcher::read_fragments(Lane& lane) {
    while (!is_settled(lane)) {
        if (lane.is_full()) {
            if (const auto outcome = make_room(lane)) {
                return *outcome;
            }
            continue;
        }
        const Record* record = lane.input.peek();
        if (record == nullptr) {
            return lane.input.ended() ? Outcome::settled : Outcome::blocked;
        }
        prefetch_ahead<false>(record->bytes().data(), record->size);
        take(lane, *record);
        lane.input.pop(*record);
    }
    return Outcome::settled;
}

std::optional<Matcher::Outcome> Matcher::make_room(Lane& lane) {
    lane.is_learning = false;
    // A fragment that many later ones have overtaken is far ahead. It must not drag the events after it.
    if (lane.last_written > lane.oldest() + lane.input.ring_bytes() / 2) {
        put_aside({0, by_id_.at(lane.input.held_at(lane.oldest()).source), lane.oldest_number()}, 0);
        if (!events_.is_open()) {
            drop_event();
            begin_from_waiting();
        }
        return std::nullopt;
    }
    if (!events_.is_open()) {
        return Outcome::wants_opening;
    }
    lane.given_up = serial_;
    events_.note_impatience(R"(stopped waiting for a source when a ring was full. A larger "ring" waits longer)");
    return Outcome::settled;
}

bool Matcher::is_settled(Lane& lane) {
    if (!has_event() || lane.is_learning) {
        return false;
    }
    if (by_time_) {
        return floor_of(lane) > last();
    }
    if (std::exchange(lane.serial, serial_) != serial_) {
        lane.settled = 0;
    }
    while (lane.settled < lane.expected.size() && is_settled(*lane.expected[lane.settled])) {
        ++lane.settled;
    }
    // One with no source that is waited for must still be read, as far as the event, unless nothing can follow.
    return lane.settled == lane.expected.size() &&
           (!lane.expected.empty() || (lane.last != nullptr && lane.last->history.newest() >= first_) ||
            lane.input.stated_watermark() == end_of_time - 1);
}

bool Matcher::is_settled(const MatchedSource& source) const {
    if (source.in_event == serial_ && (first_ == done_ + 1 || events_.is_open() || first_ == source.shift)) {
        return true;
    }
    // Its fragment may yet come out of order; and after a gap, so may that of an earlier event.
    const Key awaited = source.in_event == serial_ ? first_ - 1 : first_;
    return source.history.newest() >= awaited + std::max(1U, settings_.max_disorder) ||
           source.history.absence() == Absence::ended;
}

void Matcher::take(Lane& lane, const Record& record) {
    if (record.kind == Kind::absence) {
        source_of(lane, record.source).history.note_absence(record.as<Absence>());
    }
    if (!record.is_data()) {
        return;
    }
    MatchedSource& source = source_of(lane, record.source);
    Piece piece{0, &source, lane.hold(lane.input.position())};
    if (record.has(flag::duplicate | flag::malformed | (by_time_ ? flag::mistimed : 0))) {
        put_aside(piece, 0);
        return;
    }
    piece.key = key_of(source, lane, record);
    const bool is_repeat = !by_time_ && piece.key == source.history.newest();
    source.history.add(piece.key, record.has(flag::resync), done_);
    source.heard_at = now_;
    if (is_repeat || piece.key <= done_ || (piece.key < first_ && events_.is_open())) {
        put_aside(piece, is_repeat ? flag::duplicate : 0);
        return;
    }
    if (piece.key < first_) {
        begin_event(piece.key, lane, lane.input.position());
    }
    if (piece.key <= last()) {
        join(piece);
    } else {
        waiting_.push(piece);
    }
}

void Matcher::take_watermarks(Lane& lane) {
    // They change nothing until the lane's turn, and would fill its ring meanwhile.
    for (const Record* record = lane.input.peek(); record != nullptr && record->kind == Kind::watermark;
         record = lane.input.peek()) {
        lane.input.pop(*record);
    }
}

Matcher::Outcome Matcher::read_events(Lane& lane) {
    while (true) {
        if (lane.copying == Lane::Copying::nothing && has_event() &&
            (by_time_ ? floor_of(lane) > last() : lane.builder->in_event == serial_)) {
            return Outcome::settled;
        }
        const Record* record = lane.input.peek();
        if (record == nullptr) {
            return lane.input.ended() || is_next_with_a_replica(lane) ? Outcome::settled : Outcome::blocked;
        }
        lane.builder->heard_at = now_;
        if (record->kind != Kind::event_open) {
            copy_from_event(lane, *record);
        } else if (const auto outcome = meet_opening(lane, *record)) {
            return *outcome;
        }
        lane.input.pop(*record);
    }
}

std::optional<Matcher::Outcome> Matcher::meet_opening(Lane& lane, const Record& opening) {
    const Key key = key_of(*lane.builder, lane, opening);
    lane.builder->history.add(key, false, done_);
    if (key <= done_ || (key < first_ && events_.is_open())) {
        lane.copying = Lane::Copying::aside;
        return std::nullopt;
    }
    if (key < first_) {
        begin_event(key, lane, lane.input.position());
    }
    if (key > last()) {
        return Outcome::settled;
    }
    if (!events_.is_open()) {
        const Header header = lined_up(*lane.builder, lane, opening);
        extent_.begin = std::min(extent_.begin, header.timestamp);
        return Outcome::wants_opening;
    }
    lane.copying = Lane::Copying::into_event;
    return std::nullopt;
}

void Matcher::copy_from_event(Lane& lane, const Record& record) {
    const bool is_wanted = lane.copying == Lane::Copying::into_event;
    if (record.is_data() && is_wanted) {
        write(source_of(lane, record.source), lane, record);
    } else if (record.is_data()) {
        events_.put_aside(lined_up(source_of(lane, record.source), lane, record), record.payload());
    } else if (record.kind == Kind::event_close) {
        if (is_wanted) {
            std::ranges::copy(record.items<Missing>(), std::back_inserter(missing_));
            lane.builder->in_event = serial_;
        }
        lane.copying = Lane::Copying::nothing;
    }
}

bool Matcher::is_next_with_a_replica(const Lane& lane) {
    const auto has_it = [&](Lane& other) {
        return other.builder == lane.builder && (other.copying == Lane::Copying::into_event || offers_next(other));
    };
    return !by_time_ && lane.copying == Lane::Copying::nothing && std::ranges::any_of(lanes_, has_it);
}

}  // namespace daqling
