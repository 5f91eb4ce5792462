#include <algorithm>

#include "daqling_core/module/module.hpp"
#include "modules/latency_buffer/held_stream.hpp"

namespace daqling {
namespace {

/// Answers each decision with the fragments that overlap its window. The fragments wait in their own ring.
class LatencyBuffer : public Module {
public:
    struct Settings {
        Size capacity;
    };

    static void describe(Description<Settings>& module) {
        module.summary(
            "Keeps fragments until the trigger has decided, and answers each decision with those in its window.");
        module.accepts({Content::fragments, Content::decisions});
        module.needs_every_record();
        module.setting(
            "capacity", &Settings::capacity,
            "Keep room for at least this much of each input. The plan always leaves what the trigger needs.");
    }

    static void plan(const Settings& settings, Planner& planner) {
        const InputSpec& trigger = planner.only_input_with(Content::decisions);
        Stream answers = planner.merged(Content::fragments);
        planner.require_distinct_sources(Content::fragments);
        if (answers.clock_hz != trigger.stream.clock_hz) {
            planner.refuse("", R"(has data with a clock of {} Hz, but the decisions of "{}" count at {} Hz)",
                           answers.clock_hz, trigger.from, trigger.stream.clock_hz);
        }
        for (const auto input : planner.inputs_with(Content::fragments)) {
            planner.hold(input, saturating_add(trigger.stream.delay, trigger.stream.longest_window),
                         fmt::format(R"(Shorten the spans of "{}")", trigger.from));
            planner.demand(
                {input, settings.capacity.bytes, fmt::format(R"(Lower "capacity" of "{}")", planner.name())});
        }
        answers.content = Content::answers;
        answers.trigger = trigger.from;
        answers.volume = {};
        answers.max_payload = std::max(answers.max_payload, largest_event_marker(answers.most_sources()));
        planner.set_output(std::move(answers));
        planner.match_by_time();
        planner.show_every_replica(Content::decisions);
    }

    LatencyBuffer(const Settings& /*settings*/, Context& context)
        : decisions_{*context.inputs_with(Content::decisions).front()}, answered_{context.counter("answers")} {
        const Counter late = context.loss_counter(
            "late", "fragments came behind the watermark or with a corrupt time, and may be in no event");
        const Counter evicted = context.counter(
            "evicted", Effect::irreproducible,
            "fragments were given up before the trigger had passed them, as their ring was nearly full");
        for (auto* input : context.inputs_with(Content::fragments)) {
            streams_.emplace_back(*input, late, evicted);
        }
    }

    Progress step(Context& context) override {
        while (const Record* decision = next_decision()) {
            if (!read_until(decision->as<Window>().end)) {
                return Progress::idle();
            }
            answer(*decision, context.output());
            decisions_.pop(*decision);
        }
        const bool caught_up = read_until(decisions_.watermark());
        return caught_up && decisions_.ended() ? Progress::done() : Progress::idle();
    }

private:
    const Record* next_decision() {
        const Record* record = decisions_.peek();
        for (; record != nullptr && record->kind != Kind::decision; record = decisions_.peek()) {
            decisions_.pop(*record);
        }
        return record;
    }

    /// Returns whether everything before `time` is in.
    bool read_until(Ticks time) {
        bool reached = true;
        for (auto& stream : streams_) {
            reached = stream.read_until(time, decisions_.watermark()) && reached;
        }
        return reached;
    }

    void answer(const Record& decision, Output& output) {
        const auto window = decision.as<Window>();
        missing_.clear();
        output.open_event(decision.sequence, decision.timestamp, {window, decision.sequence});
        for (auto& stream : streams_) {
            stream.answer(window, output, missing_);
        }
        output.close_event(decision.sequence, decision.timestamp, missing_);
        ++answered_;
    }

    Input& decisions_;
    std::vector<HeldStream> streams_;
    std::vector<Missing> missing_;
    Counter answered_;
};

}  // namespace
}  // namespace daqling

DAQLING_MODULE(daqling::LatencyBuffer, "latency_buffer")
