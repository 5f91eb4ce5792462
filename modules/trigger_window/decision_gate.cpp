#include "modules/trigger_window/decision_gate.hpp"

#include <algorithm>
#include <utility>

namespace daqling {

DecisionGate::DecisionGate(const GateSettings& settings, Context& context, Role role)
    : context_{context},
      output_{context.output()},
      role_{role},
      credits_{settings.credits.value_or(std::numeric_limits<std::uint32_t>::max())},
      vetoes_{settings.when_busy == "veto"},
      min_distance_{settings.min_distance.ticks(output_.stream().clock_hz)},
      // Other sources are paused themselves, and what they wrote before must give the same events as without a pause.
      follows_pause_{role == Role::decides && std::ranges::any_of(context.inputs(), &Input::is_fed_live)},
      released_{output_.position()},
      decisions_{context.counter("decisions")},
      vetoed_{context.counter("vetoed", Effect::irreproducible, "decisions were vetoed")},
      too_close_{context.counter("too_close")},
      during_pause_{
          context.counter("during_pause", Effect::irreproducible, "decisions were not made, as the run was paused")},
      dead_time_{context.counter("dead_ticks"), context.counter("live_ticks")} {
    decisions_.set(output_.records());  // After a restart, the numbers go on without a gap.
}

void DecisionGate::reach(Ticks time) {
    if (time <= reached_ || time == end_of_time) {
        return;
    }
    const Ticks before = std::exchange(reached_, time);
    // A watermark among decisions may run ahead of the data, so its time has only come when the next one is here.
    if (const Ticks now = role_ == Role::relays ? before : time; now > 0) {
        book_until(now, is_busy());
    }
}

void DecisionGate::promise(Ticks time) {
    promised_ = std::max(promised_, time);
    flush();
}

DecisionGate::Verdict DecisionGate::offer(Ticks time, SourceId source, std::span<const std::byte> payload) {
    Window window;
    std::memcpy(static_cast<void*>(&window), payload.data(), std::min(payload.size(), sizeof window));
    const Ticks now = role_ == Role::relays ? window.begin : time;
    reached_ = std::max(reached_, now);
    const bool busy = is_busy();
    book_until(now, busy);
    if (const Verdict verdict = judge(time, busy); verdict != Verdict::accepted) {
        return verdict;
    }
    last_accepted_ = time;
    dead_time_.stay_dead_until(saturating_add(now, min_distance_));
    const Header header{.kind = Kind::decision, .source = source, .sequence = next_number(), .timestamp = time};
    ++decisions_;
    if (waiting_.empty() && has_credit()) {
        write(header, payload, window, promised_);
    } else {
        waiting_.push_back({header, {payload.begin(), payload.end()}, window, promised_});
        flush();
    }
    return Verdict::accepted;
}

DecisionGate::Verdict DecisionGate::judge(Ticks time, bool busy) {
    if (is_paused()) {
        ++during_pause_;
        return Verdict::during_pause;
    }
    if (last_accepted_ && std::max(time, *last_accepted_) - std::min(time, *last_accepted_) < min_distance_) {
        ++too_close_;
        return Verdict::too_close;
    }
    if (inhibited_ || busy) {
        ++vetoed_;
        return inhibited_ ? Verdict::inhibited : Verdict::busy;
    }
    return Verdict::accepted;
}

void DecisionGate::book_until(Ticks time, bool busy) {
    const auto state = inhibited_ || busy ? DeadTime::State::dead : DeadTime::State::live;
    dead_time_.book_until(time, is_paused() ? DeadTime::State::paused : state);
}

bool DecisionGate::set_inhibited(bool inhibited) {
    if (inhibited) {
        context_.raise_alarm("inhibited", R"(it vetoes every decision until it is sent "allow")");
    } else {
        context_.clear_alarm("inhibited");
    }
    return std::exchange(inhibited_, inhibited) != inhibited;
}

bool DecisionGate::has_credit() {
    const auto suffices = [this] {
        const std::uint64_t needed = record_stride(output_.stream().max_payload) + 2 * record_stride(0);
        return unreleased_.size() < credits_ && output_.position() - released_ + needed <= output_.ring_bytes();
    };
    if (!suffices()) {
        look_at_readers();
    }
    return suffices();
}

bool DecisionGate::may_wait() const {
    // A module that waits holds its input's ring, and with it the producer. That is safe only once the producer has
    // written all that the buffers need to answer the oldest decision.
    return !vetoes_ && (unreleased_.empty() || reached_ >= unreleased_.front().window_end);
}

void DecisionGate::look_at_readers() {
    released_ = output_.released();
    while (!unreleased_.empty() && unreleased_.front().position <= released_) {
        unreleased_.pop_front();
    }
}

void DecisionGate::flush() {
    while (!waiting_.empty()) {
        const Waiting& next = waiting_.front();
        write_watermark(next.promised);
        if (has_credit()) {
            write(next.header, next.payload, next.window, next.promised);
            waiting_.pop_front();
        } else if (may_wait()) {
            output_.await_release(unreleased_.empty() ? output_.position() : unreleased_.front().position);
        } else {
            return;
        }
    }
    write_watermark(promised_);
}

void DecisionGate::write(const Header& header, std::span<const std::byte> payload, Window window, Ticks promised) {
    watermark_ = std::max(watermark_, promised);
    output_.watermark(watermark_);
    output_.write(header, payload);
    follows_decision_ = true;
    unreleased_.push_back({output_.position(), window.end});
}

void DecisionGate::write_watermark(Ticks time) {
    if (time <= watermark_) {
        return;
    }
    // Watermarks pile up behind a decision that is being answered. A later one will do for those left out here, but
    // buffers need the two next to each decision, so `has_credit` keeps room for them.
    const auto is_crowded = [this] { return output_.position() - released_ > output_.ring_bytes() / 2; };
    if (is_crowded()) {
        look_at_readers();
    }
    if (std::exchange(follows_decision_, false) || !is_crowded() || may_wait()) {
        watermark_ = time;
        output_.watermark(time);
    }
}

Progress DecisionGate::end_step(Progress progress) {
    if (progress.state == Progress::State::done) {
        finish();
    } else {
        flush();
    }
    return progress;
}

void DecisionGate::finish() {
    reached_ = end_of_time;
    if (context_.stopping()) {
        // A buffer may be waiting for the end of a network reader, which is stopped only after this module.
        credits_ = std::numeric_limits<std::size_t>::max();
    }
    flush();
    context_.clear_alarm("inhibited");
    if (dead_time_.dead() > 0 || (vetoes_ && dead_time_.total() > 0)) {
        const auto dead = static_cast<double>(dead_time_.dead());
        const auto total = static_cast<double>(dead_time_.total());
        const double clock_hz = output_.stream().clock_hz;
        context_.report(Effect::none, fmt::format("dead time {:.3g}%: {:.4g} s of {:.4g} s of data", 100 * dead / total,
                                                  dead / clock_hz, total / clock_hz));
    }
}

}  // namespace daqling
