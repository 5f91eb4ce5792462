// The event in hand.

#include "modules/event_builder/matcher.hpp"

namespace daqling {

void Matcher::drop_event() {
    for (const Piece& piece : members_) {
        waiting_.push(piece);
    }
    members_.clear();
    first_ = highest_key;
    ++serial_;
}

void Matcher::begin_event(Key key, const Lane& lane, Position position) {
    drop_event();
    first_ = key;
    begun_by_ = &lane;
    begun_at_ = position;
    arrived_at_.reset();
    present_ = 0;
    extent_ = {end_of_time, 0};
    while (!waiting_.empty() && waiting_.top().key <= last()) {
        const Piece piece = waiting_.top();
        waiting_.pop();
        if (piece.source->lane->holds(piece.number)) {
            join(piece);
        }
    }
}

void Matcher::begin_from_waiting() {
    while (!waiting_.empty()) {
        const Piece& piece = waiting_.top();
        if (const Lane& lane = *piece.source->lane; lane.holds(piece.number)) {
            begin_event(piece.key, lane, lane.position_of(piece.number));
            return;
        }
        waiting_.pop();
    }
}

void Matcher::join(const Piece& piece) {
    MatchedSource& source = *piece.source;
    if (source.in_event == serial_ && !by_time_) {
        put_aside(piece, flag::duplicate);
    } else if (events_.is_open()) {
        write(piece);
    } else {
        present_ += std::exchange(source.in_event, serial_) != serial_ ? 1 : 0;
        Piece& member = members_.emplace_back();  // Field by field, as they were stored.
        member.key = piece.key;
        member.source = &source;
        member.number = piece.number;
    }
}

void Matcher::open() {
    fix_numbering();
    std::uint64_t number = context_.output().first_event() + count_++;
    if (by_time_) {
        const auto time = static_cast<Ticks>(std::max<Key>(0, first_ + lift_.value_or(0)));
        extent_ = {time, saturating_add(time, saturating_add(static_cast<Ticks>(window_), 1))};
        context_.output().watermark(time);
    } else {
        number = static_cast<std::uint64_t>(first_ + lift_.value_or(0));
        for (const Piece& piece : members_) {
            const Record& record = piece.record();
            const auto extend = [this](const Header& header) {
                extent_.begin = std::min(extent_.begin, header.timestamp);
                extent_.end = std::max(extent_.end, header.end());
            };
            if (!record.has(flag::mistimed)) {
                is_in_line(*piece.source) ? extend(record)
                                          : extend(lined_up(*piece.source, *piece.source->lane, record));
            }
        }
    }
    const Ticks time = extent_.begin != end_of_time ? extent_.begin : 0;
    events_.open(number, time, bytes_of(EventOpening{{time, std::max(extent_.end, time + 1)}, number}));
    for (const Piece& piece : members_) {
        write(piece);
    }
    members_.clear();
}

void Matcher::write(const Piece& piece) {
    Lane& lane = *piece.source->lane;
    write(*piece.source, lane, piece.record());
    lane.last_written = lane.position_of(piece.number);
    lane.let_go(piece.number);
}

void Matcher::write(MatchedSource& source, const Lane& lane, const Record& record) {
    std::optional<Header> changed;
    if (!is_in_line(source) || source.lane != &lane) {
        changed = lined_up(source, lane, record);
    }
    const Header& header = changed ? *changed : static_cast<const Header&>(record);
    present_ += std::exchange(source.in_event, serial_) != serial_ ? 1 : 0;
    if (!by_time_ && !header.has(flag::mistimed)) {
        extent_.begin = std::min(extent_.begin, header.timestamp);
        if (source.has_clock && !lane.has_events) {
            auto& stamp = stamps_.emplace_back();
            stamp.source = source.id;
            stamp.time = header.timestamp;
            latest_stamp_ = std::max(latest_stamp_, header.timestamp);
        }
    }
    events_.add(header, record.payload());
}

void Matcher::put_aside(const Piece& piece, std::uint16_t flags) {
    Header header = lined_up(*piece.source, *piece.source->lane, piece.record());
    header.flags |= flags;
    events_.put_aside(header, piece.record().payload());
    piece.source->lane->let_go(piece.number);
}

void Matcher::close() {
    if (events_.suffices(present_)) {
        missing_.clear();
    } else {
        list_missing();
    }
    look_for_slips();
    events_.close(extent_.begin != end_of_time ? extent_.begin : 0, missing_);
    for (auto& lane : lanes_) {
        // What is still to come of an event that was given up on is late.
        lane.copying = lane.copying == Lane::Copying::into_event ? Lane::Copying::aside : lane.copying;
    }
    done_ = last();
    drop_event();
}

void Matcher::list_missing() {
    for (const auto& lane : lanes_) {
        Absence beyond = Absence::lost;
        if (lane.given_up == serial_ || (lane.input.ended() && lane.input.broken_off())) {
            beyond = Absence::silent;
        } else if (lane.input.ended()) {
            beyond = Absence::ended;
        }
        if (lane.has_events && lane.builder->in_event == serial_ && lane.input.stream().trigger.empty()) {
            list_unnamed(lane);
        }
        for (MatchedSource* source : lane.expected) {
            if (MatchedSource& judged = lane.has_events ? *lane.builder : *source; judged.in_event != serial_) {
                missing_.push_back({source->id, judged.history.miss(first_, beyond)});
            }
        }
    }
}

void Matcher::list_unnamed(const Lane& lane) {
    std::ranges::sort(missing_, {}, &Missing::source);
    const std::size_t named = missing_.size();
    for (const MatchedSource* source : lane.expected) {
        if (source->in_event != serial_ &&
            !std::ranges::binary_search(std::span{missing_}.first(named), source->id, {}, &Missing::source)) {
            missing_.push_back({source->id, Absence::lost});
        }
    }
}

void Matcher::look_for_slips() {
    if (stamps_.size() > 1 && !slips_.passes(extent_.begin, latest_stamp_)) {
        for (const auto& change : slips_.judge(stamps_)) {
            report_slip(change);
        }
    }
    latest_stamp_ = 0;
    if (slipped_ && slips_.any_has_slipped() && context_.replica().takes(events_.number())) {
        ++*slipped_;
    }
    stamps_.clear();
}

void Matcher::report_slip(const SlipWatch::Change& change) {
    const std::string alarm = fmt::format("slipped source {}", change.source);
    if (!change.has_slipped) {
        context_.clear_alarm(alarm);
        return;
    }
    const std::string text =
        fmt::format("source {} has slipped: in event {} its time is {}, and that of source {} is {}", change.source,
                    events_.number(), change.time, change.reference.source, change.reference.time);
    context_.raise_alarm(alarm, text);
    if (named_slips_.insert(change.source).second) {
        context_.report(Effect::loss, text);
    }
}

}  // namespace daqling
