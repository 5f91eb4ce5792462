#include "modules/recorder/history.hpp"

#include <algorithm>

namespace daqling {
namespace {

/// So that a step is short, and the input is read on in between.
constexpr std::uint64_t most_recorded_at_once = 1U << 20U;

bool is_numbered(Content content) { return is_framed(content) || content == Content::decisions; }

}  // namespace

History::History(Input& input, Ticks length, Schedule& schedule, FileSeries& files, StreamChunker& chunker,
                 Context& context)
    : input_{input},
      length_{length},
      schedule_{schedule},
      files_{files},
      chunker_{chunker},
      context_{context},
      alarm_{"short history of " + input.name()},
      share_{is_numbered(input.stream().content) && !input.is_contiguous() ? context.replica() : Replica{}},
      cursor_{input.position()},
      not_recorded_{context.counter("not_recorded")},
      overrun_{context.loss_counter("overrun",
                                    "records of a recording were given up, as the disk fell a whole ring behind")} {}

History::~History() {
    Counter left = finished_ < schedule_.size() ? context_.counter("unwritten") : not_recorded_;
    for (; cursor_ < input_.position(); cursor_ += input_.held_at(cursor_).bytes().size()) {
        const Record& record = input_.held_at(cursor_);
        left += is_own(record) && record.is_data() ? 1 : 0;
    }
}

void History::read() {
    while (const Record* record = input_.peek()) {
        if (!first_time_ && is_timed(*record)) {
            first_time_ = record->timestamp;
        }
        if (record->kind == Kind::event_open) {
            last_opening_ = record->timestamp;
        }
        input_.pop(*record);
    }
}

std::optional<Ticks> History::now() const {
    if (!first_time_ && input_.stated_watermark() == 0) {
        return std::nullopt;
    }
    return std::max(time_reached(), first_time_.value_or(0));
}

Ticks History::time_reached() const {
    return input_.stated_watermark() > 0 ? input_.stated_watermark() : last_opening_;
}

bool History::is_own(const Record& record) {
    if (record.kind == Kind::event_open) {
        open_event_ = record.sequence;
    } else if (record.kind == Kind::event_close) {
        open_event_.reset();
    }
    return input_.picks(record) &&
           (record.kind == Kind::watermark || share_.takes(open_event_.value_or(record.sequence)));
}

bool History::is_timed(const Record& record) const {
    const Content content = input_.stream().content;
    if (content == Content::events || content == Content::answers) {
        return record.kind == Kind::event_open;
    }
    return record.is_data() && !record.has(flag::mistimed) && input_.picks(record);
}

Position History::fuller_than(std::uint64_t eighths) const {
    return saturating_subtract(input_.head(), input_.ring_bytes() / 8 * eighths);
}

std::uint64_t History::sort_out(std::uint64_t budget) {
    // Waiting for the disk must not keep the input from being read: a command takes its time from there.
    budget = chunker_.is_busy() && !input_.is_drained() ? 0 : std::min(budget, most_recorded_at_once);
    spare_live_producer();
    std::uint64_t recorded = 0;
    while (cursor_ < input_.position()) {
        const Record& record = input_.held_at(cursor_);
        if (!is_own(record)) {
            cursor_ += record.bytes().size();
            continue;
        }
        Verdict verdict = recording_ ? Verdict::record : Verdict::let_go;
        if (!in_event_) {
            verdict = judge(record);
        }
        const bool keeps = verdict == Verdict::record && cursor_ >= give_up_until_;
        if (verdict == Verdict::wait || (keeps && recorded >= budget)) {
            return recorded;
        }
        if (keeps) {
            chunker_.add(record, cursor_);
            recorded += record.bytes().size();
        } else if (record.is_data()) {
            ++(verdict == Verdict::record ? overrun_ : not_recorded_);
        }
        in_event_ = record.kind == Kind::event_open || (in_event_ && record.kind != Kind::event_close);
        cursor_ += record.bytes().size();
        chunker_.flush_if_full();
    }
    finish_what_is_past();
    return recorded;
}

void History::finish_what_is_past() {
    while (finished_ < schedule_.size() &&
           (input_.ended() || (!in_event_ && watermark() >= schedule_.at(finished_).end))) {
        begin_recording();
        finish_recording();
    }
}

History::Verdict History::judge(const Record& record) {
    while (finished_ < schedule_.size()) {
        const Window window = schedule_.at(finished_);
        if (!recording_ && !(is_timed(record) && record.end() > window.begin)) {
            break;
        }
        begin_recording();
        const bool is_beyond = record.timestamp >= window.end && (is_timed(record) || record.kind == Kind::watermark);
        if (!is_beyond || cursor_ < record_until_) {
            return Verdict::record;
        }
        const auto has_more = has_more_before(window.end);
        if (!has_more && cursor_ >= fuller_than(6)) {
            return Verdict::wait;
        }
        if (has_more.value_or(true)) {
            return Verdict::record;
        }
        finish_recording();
    }
    return judge_between_recordings(record);
}

History::Verdict History::judge_between_recordings(const Record& record) {
    if (!is_timed(record)) {
        return Verdict::let_go;
    }
    const Ticks time = watermark();
    // No command can come before a recording whose time has begun.
    const bool is_passed = finished_ < schedule_.size() && schedule_.at(finished_).begin <= time;
    const bool is_old = record.end() <= saturating_subtract(time, length_) || input_.ended();
    if (!is_passed && !is_old) {
        if (cursor_ >= fuller_than(6)) {
            return Verdict::wait;
        }
        note_shortage(saturating_subtract(time, record.timestamp));
    } else if (is_short_ && !is_passed && !input_.ended() && cursor_ >= fuller_than(5)) {
        is_short_ = false;
        context_.clear_alarm(alarm_);
    }
    gone_until_ = std::max(gone_until_, record.end());
    return Verdict::let_go;
}

void History::note_shortage(Ticks held) {
    // Before the first watermark, nothing tells how much time the ring holds.
    if (held == 0 || held >= length_ || std::exchange(is_short_, true)) {
        return;
    }
    const double ratio = static_cast<double>(length_) / static_cast<double>(held);
    const Size needed{
        static_cast<std::uint64_t>(std::min(1.1 * ratio * static_cast<double>(input_.ring_bytes()), 0x1p60))};
    context_.raise_alarm(
        alarm_, fmt::format(R"(the ring of "{0}" holds only {1:.3g} s of "history". )"
                            R"(Set "ring" of "{0}" to {2} or more)",
                            input_.name(), static_cast<double>(held) / input_.stream().clock_hz, needed.text()));
}

std::optional<bool> History::has_more_before(Ticks end) {
    for (searched_until_ = std::max(searched_until_, cursor_); searched_until_ < input_.position();) {
        const Record& record = input_.held_at(searched_until_);
        if (record.kind == Kind::watermark && record.timestamp >= end) {
            return false;
        }
        searched_until_ += record.bytes().size();
        if (is_timed(record) && record.timestamp < end) {
            record_until_ = searched_until_;
            return true;
        }
    }
    return watermark() >= end ? std::optional{false} : std::nullopt;
}

void History::spare_live_producer() {
    // It would drop its newest data, which the other modules need too. So the recording loses its oldest instead.
    if (!input_.stream().live || !recording_ || cursor_ < give_up_until_ || cursor_ >= fuller_than(7) ||
        !context_.must_spare(input_)) {
        return;
    }
    give_up_until_ = fuller_than(5);
    context_.raise_alarm("overrun of " + input_.name(),
                         fmt::format(R"(the disk is too slow for "{0}", and the recording has holes. )"
                                     R"(A larger "ring" of "{0}" lasts longer)",
                                     input_.name()));
    chunker_.flush();
    files_.break_off();
}

void History::begin_recording() {
    if (std::exchange(recording_, true) || !schedule_.begin(finished_)) {
        return;
    }
    if (schedule_.continues(finished_)) {
        files_.retire();
    } else {
        files_.break_off();
    }
    files_.current();
}

void History::finish_recording() {
    chunker_.flush();
    recording_ = false;
    ++finished_;
    searched_until_ = 0;
}

}  // namespace daqling
