#include <algorithm>

#include "daqling_core/module/module.hpp"

namespace daqling {
namespace {

/// Joins the buffers' answers to each decision into one event. It passes them on a record at a time, so an event may
/// be larger than any ring. A decision stays in its ring until its event is out, which is what holds a trigger back.
class EventBuilder : public Module {
public:
    struct Settings {
        std::string match = "decision";
        std::optional<Duration> timeout;
    };

    static void describe(Description<Settings>& module) {
        module.summary("Joins the latency buffers' answers to each decision into one event.");
        module.accepts({Content::answers, Content::decisions});
        module.needs_every_record();
        module.setting("match", &Settings::match, "What makes fragments belong together.").one_of({"decision"});
        module
            .setting("timeout", &Settings::timeout,
                     "Let an event go without a buffer that has not begun to answer in this time. Without it, wait.")
            .at_least(1e-3);
    }

    static void plan(const Settings& /*settings*/, Planner& planner) {
        const InputSpec& trigger = planner.only_input_with(Content::decisions);
        Stream events = planner.merged(Content::answers);
        planner.require_distinct_sources(Content::answers);
        for (const auto index : planner.inputs_with(Content::answers)) {
            if (const auto& buffer = planner.inputs()[index]; buffer.stream.trigger != trigger.from) {
                planner.refuse("", R"(follows the decisions of "{}", but "{}" answers those of "{}")", trigger.from,
                               buffer.from, buffer.stream.trigger);
            }
        }
        events.content = Content::events;
        events.max_payload = std::max(events.max_payload, largest_event_marker(events.most_sources()));
        planner.set_output(std::move(events));
    }

    EventBuilder(const Settings& settings, Context& context)
        : context_{context},
          output_{context.output()},
          timeout_{settings.timeout},
          decisions_{*context.inputs_with(Content::decisions).front()},
          events_{context.counter("events")},
          incomplete_{context.counter("incomplete")},
          cut_{context.counter("cut")},
          with_loss_{context.loss_counter("with_loss", "events are incomplete because data were lost")},
          late_{context.loss_counter("late", "fragments came after their event had left, and follow it, flagged")} {
        for (auto* input : context.inputs_with(Content::answers)) {
            buffers_.push_back({input});
        }
    }

    Progress step(Context& /*context*/) override {
        while (const Record* decision = decisions_.peek()) {
            if (decision->kind == Kind::decision && !build(*decision)) {
                return Progress::idle(copying_ || !deadline_ ? std::nullopt
                                                             : std::optional{*deadline_ - context_.elapsed()});
            }
            decisions_.pop(*decision);
        }
        bool all_ended = decisions_.ended();
        for (auto& buffer : buffers_) {
            pass_on_late_answers(buffer,
                                 decisions_.ended() ? std::numeric_limits<std::uint64_t>::max() : next_decision_);
            all_ended = all_ended && buffer.input->ended();
        }
        if (all_ended && cut_.value() > 0) {
            context_.report(Effect::none,
                            fmt::format("{} of {} events are cut by a start, an end or a resync of a source",
                                        cut_.value(), events_.value()));
        }
        return all_ended ? Progress::done() : Progress::idle();
    }

private:
    struct Buffer {
        Input* input;
        bool answering = false;  ///< Its answer to the current decision has begun.
    };

    /// Takes the event as far as the answers allow. Returns whether it is out.
    bool build(const Record& decision) {
        if (!copying_) {
            if (!await_answers(decision.sequence)) {
                return false;
            }
            output_.watermark(decisions_.watermark());
            output_.open_event(decision.sequence, decision.timestamp, {decision.as<Window>(), decision.sequence});
            copying_ = 0;
        }
        for (; *copying_ < buffers_.size(); ++*copying_) {
            if (!copy_answer(buffers_[*copying_])) {
                return false;
            }
        }
        close(decision);
        return true;
    }

    /// Returns whether each buffer has begun its answer, or never will, or has had its time.
    bool await_answers(std::uint64_t decision) {
        bool all_in = true;
        for (auto& buffer : buffers_) {
            const Record* opening = pass_on_late_answers(buffer, decision);
            buffer.answering = opening != nullptr && opening->sequence == decision;
            all_in = all_in && (opening != nullptr || buffer.input->ended());
        }
        if (all_in || !timeout_) {
            return all_in;
        }
        deadline_ = deadline_.value_or(context_.elapsed() + *timeout_);
        if (context_.elapsed() < *deadline_) {
            return false;
        }
        if (!std::exchange(timed_out_, true)) {
            context_.report(Effect::irreproducible, fmt::format("event {} was the first to time out", events_.value()));
        }
        return true;
    }

    /// Passes on what the buffer has for decisions before `decision`. Returns the opening of its next answer, if any.
    const Record* pass_on_late_answers(Buffer& buffer, std::uint64_t decision) {
        while (const Record* record = buffer.input->peek()) {
            if (record->kind == Kind::event_open && record->sequence >= decision) {
                return record;
            }
            if (record->is_data()) {
                Header header = *record;
                header.flags |= flag::late;
                output_.write(header, record->payload());
                ++late_;
            }
            buffer.input->pop(*record);
        }
        return nullptr;
    }

    /// Returns whether there is no more to come of this buffer's answer.
    bool copy_answer(Buffer& buffer) {
        Input& input = *buffer.input;
        while (const Record* record = buffer.answering ? input.peek() : nullptr) {
            if (record->is_data()) {
                output_.write(*record);
            } else if (record->kind == Kind::event_close) {
                std::ranges::copy(record->items<Missing>(), std::back_inserter(missing_));
                input.pop(*record);
                return true;
            }
            input.pop(*record);
        }
        if (buffer.answering && !input.ended()) {
            return false;
        }
        for (const auto source : input.sources()) {
            if (input.stream().expects(source)) {
                missing_.push_back({source, Absence::no_answer});
            }
        }
        return true;
    }

    void close(const Record& decision) {
        std::ranges::sort(missing_, {}, &Missing::source);
        output_.close_event(decision.sequence, decision.timestamp, missing_);
        ++events_;
        if (!missing_.empty()) {
            ++incomplete_;
            ++((closing_flags(missing_) & flag::cut) != 0 ? cut_ : with_loss_);
        }
        missing_.clear();
        copying_.reset();
        deadline_.reset();
        next_decision_ = decision.sequence + 1;
    }

    Context& context_;
    Output& output_;
    std::optional<Duration> timeout_;
    Input& decisions_;
    std::vector<Buffer> buffers_;
    std::uint64_t next_decision_ = 0;
    bool timed_out_ = false;

    // Of the event in hand:
    std::optional<Duration> deadline_;
    std::optional<std::size_t> copying_;  ///< The buffer whose turn it is, once the event is open.
    std::vector<Missing> missing_;

    Counter events_;
    Counter incomplete_;
    Counter cut_;
    Counter with_loss_;
    Counter late_;
};

}  // namespace
}  // namespace daqling

DAQLING_MODULE(daqling::EventBuilder, "event_builder")
