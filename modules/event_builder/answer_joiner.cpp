#include "modules/event_builder/answer_joiner.hpp"

namespace daqling {

AnswerJoiner::AnswerJoiner(const BuilderSettings& settings, Context& context)
    : context_{context},
      timeout_{settings.timeout},
      counts_sources_{settings.min_sources.has_value()},
      decisions_{*context.inputs_with(Content::decisions).front()},
      events_{settings, context, {}} {
    for (auto& input : context.inputs()) {
        if (&input != &decisions_) {
            auto expected = input.sources();
            std::erase_if(expected, [&](SourceId source) { return !input.stream().expects(source); });
            buffers_.push_back({&input, std::move(expected)});
        }
    }
}

Progress AnswerJoiner::step() {
    wake_after_.reset();
    while (const Record* decision = decisions_.peek()) {
        if (decision->kind == Kind::decision && !build(*decision)) {
            return Progress::idle(wake_after_);
        }
        decisions_.pop(*decision);
    }
    bool all_ended = decisions_.ended();
    for (auto& buffer : buffers_) {
        pass_on_late_answers(buffer, decisions_.ended() ? std::numeric_limits<std::uint64_t>::max() : next_decision_);
        all_ended = all_ended && buffer.input->ended();
    }
    if (!all_ended) {
        return Progress::idle();
    }
    events_.finish();
    return Progress::done();
}

bool AnswerJoiner::build(const Record& decision) {
    if (!std::exchange(has_begun_, true)) {
        const Duration now = timeout_ ? context_.elapsed() : Duration{};
        for (auto& buffer : buffers_) {
            buffer.stage = Stage::awaited;
            buffer.quiet_since = now;
        }
    }
    bool all_begun = true;
    for (auto& buffer : buffers_) {
        all_begun = look_for_answer(buffer, decision) && all_begun;
    }
    if (!events_.is_open()) {
        // Not before all have begun: a replica that ran ahead could fill its ring, and hold up the others' answers.
        if (!all_begun) {
            return false;
        }
        context_.output().watermark(decisions_.watermark());
        const EventOpening opening{decision.as<Window>(), decision.sequence, decision.as<Decision>().fired};
        events_.open(decision.sequence, decision.timestamp, bytes_of(opening));
    }
    bool all_in = true;
    for (auto& buffer : buffers_) {
        // One after another, so that the order is always the same. But a buffer that waits for room holds its producer
        // back, and with it perhaps the others.
        if (all_in || buffer.input->is_held_back()) {
            all_in = copy_answer(buffer) && all_in;
        }
        if (buffer.stage == Stage::answered && !all_in) {
            pass_on_late_answers(buffer, decision.sequence + 1);  // Another replica may wait for what lies behind.
        }
    }
    if (all_in) {
        close(decision);
    }
    return all_in;
}

bool AnswerJoiner::look_for_answer(Buffer& buffer, const Record& decision) {
    if (buffer.stage != Stage::awaited) {
        return true;
    }
    const Input& input = *buffer.input;
    const Record* opening = pass_on_late_answers(buffer, decision.sequence);
    if (opening != nullptr && opening->sequence == decision.sequence) {
        buffer.stage = Stage::answering;
    } else if (opening != nullptr || input.ended() || input.stated_watermark() > decision.as<Window>().begin ||
               is_answered_by_another(buffer, decision.sequence) || is_overdue(buffer)) {
        buffer.stage = Stage::absent;
    }
    return buffer.stage != Stage::awaited;
}

bool AnswerJoiner::copy_answer(Buffer& buffer) {
    Input& input = *buffer.input;
    while (const Record* record = buffer.stage == Stage::answering ? input.peek() : nullptr) {
        if (record->kind == Kind::event_close) {
            std::ranges::copy(record->items<Missing>(), std::back_inserter(missing_));
            buffer.stage = Stage::answered;
        } else if (record->has(flag::duplicate)) {
            events_.put_aside(*record, record->payload());
        } else if (record->is_data()) {
            events_.add(*record, record->payload());
            if (counts_sources_) {
                present_.insert(record->source);
            }
        }
        input.pop(*record);
    }
    if (buffer.stage == Stage::answering && (input.ended() || is_overdue(buffer))) {
        buffer.stage = Stage::absent;
    }
    return buffer.stage >= Stage::answered;
}

const Record* AnswerJoiner::pass_on_late_answers(Buffer& buffer, std::uint64_t decision) {
    while (const Record* record = buffer.input->peek()) {
        if (record->kind == Kind::event_open && record->sequence >= decision) {
            return record;
        }
        if (record->is_data()) {
            events_.put_aside(*record, record->payload());
        }
        buffer.input->pop(*record);
    }
    return nullptr;
}

bool AnswerJoiner::is_answered_by_another(const Buffer& buffer, std::uint64_t decision) {
    return std::ranges::any_of(buffers_, [&](Buffer& other) {
        if (&other == &buffer || !share_events(*buffer.input, *other.input)) {
            return false;
        }
        const Record* opening = other.stage == Stage::awaited ? pass_on_late_answers(other, decision) : nullptr;
        return other.stage == Stage::answering || other.stage == Stage::answered ||
               (opening != nullptr && opening->sequence == decision);
    });
}

bool AnswerJoiner::is_overdue(Buffer& buffer) {
    const Input& input = *buffer.input;
    if (!timeout_ || !input.is_drained()) {
        return false;
    }
    const Duration now = context_.elapsed();
    if (std::exchange(buffer.last_position, input.position()) != input.position() || input.is_held_back() ||
        input.is_delayed()) {
        buffer.quiet_since = now;
        buffer.has_timed_out = false;
    }
    if (const Duration left = buffer.quiet_since + *timeout_ - now; !buffer.has_timed_out && left > Duration{}) {
        wake_after_ = std::min(left, wake_after_.value_or(left));
        return false;
    }
    events_.note_impatience(R"(did not wait for a buffer that was quiet for its "timeout")");
    return buffer.has_timed_out = true;
}

void AnswerJoiner::close(const Record& decision) {
    for (const auto& buffer : buffers_) {
        const auto stands_in = [&](const Buffer& other) {
            return other.stage == Stage::answered && share_events(*buffer.input, *other.input);
        };
        if (buffer.stage == Stage::absent && std::ranges::none_of(buffers_, stands_in)) {
            for (const auto source : buffer.expected) {
                missing_.push_back({source, Absence::no_answer});
            }
        }
    }
    for (const auto& each : missing_) {
        present_.erase(each.source);
    }
    if (events_.suffices(present_.size())) {
        missing_.clear();
    }
    events_.close(decision.timestamp, missing_);
    present_.clear();
    has_begun_ = false;
    next_decision_ = decision.sequence + 1;
}

}  // namespace daqling
