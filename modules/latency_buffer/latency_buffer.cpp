#include <algorithm>

#include "daqling_core/module/module.hpp"
#include "modules/latency_buffer/window_index.hpp"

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
        answers.bytes_per_tick = 0;
        answers.max_payload = std::max(answers.max_payload, largest_event_marker(answers.sources().size()));
        planner.set_output(std::move(answers));
        planner.match_by_time();
    }

    LatencyBuffer(const Settings& /*settings*/, Context& context)
        : decisions_{*context.inputs_with(Content::decisions).front()},
          answered_{context.counter("answers")},
          late_{context.loss_counter(
              "late", "fragments came behind the watermark or with a corrupt time, and may be in no event")} {
        for (auto* input : context.inputs_with(Content::fragments)) {
            feeds_.push_back({input, WindowIndex{input->sources()}});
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
    struct Feed {
        Input* input;
        WindowIndex index;
        Ticks watermark = 0;  ///< As the stream has said it; its end does not change this one.
    };

    const Record* next_decision() {
        const Record* record = decisions_.peek();
        for (; record != nullptr && record->kind != Kind::decision; record = decisions_.peek()) {
            decisions_.pop(*record);
        }
        return record;
    }

    /// Indexes no further than `time` needs, so the index is as small as a window however deep the ring is.
    /// Returns whether everything before `time` is in.
    bool read_until(Ticks time) {
        bool reached = true;
        for (auto& feed : feeds_) {
            Input& input = *feed.input;
            feed.index.forget_before(decisions_.watermark());
            while (feed.watermark < time) {
                const Record* record = input.peek();
                if (record == nullptr) {
                    break;
                }
                take(*record, feed);
                input.pop(*record);
            }
            input.hold_from(feed.index.oldest_position());
            reached = reached && input.watermark() >= time;
        }
        return reached;
    }

    void take(const Record& record, Feed& feed) {
        if (record.kind == Kind::watermark) {
            feed.watermark = std::max(feed.watermark, record.timestamp);
        } else if (record.kind == Kind::absence) {
            feed.index.note_absence(record.source, record.as<Absence>());
        } else if (record.has(flag::mistimed)) {
            ++late_;
        } else if (record.is_data()) {
            late_ += record.timestamp < feed.watermark && !record.has(flag::duplicate) ? 1 : 0;
            feed.index.add(record, feed.input->position());
        }
    }

    void answer(const Record& decision, Output& output) {
        const auto window = decision.as<Window>();
        fragments_.clear();
        missing_.clear();
        for (auto& feed : feeds_) {
            const bool has_ended = feed.watermark < window.end;
            const std::size_t earlier = missing_.size();
            feed.index.look_up(window, has_ended, fragments_, missing_);
            if (has_ended && feed.input->broken_off()) {
                for (auto& source : std::span{missing_}.subspan(earlier)) {
                    source.reason = is_loss(source.reason) ? source.reason : Absence::silent;
                }
            }
        }
        output.open_event(decision.sequence, decision.timestamp, {window, decision.sequence});
        for (const auto* fragment : fragments_) {
            output.write(*fragment);
        }
        output.close_event(decision.sequence, decision.timestamp, missing_);
        ++answered_;
    }

    Input& decisions_;
    std::vector<Feed> feeds_;
    std::vector<const Record*> fragments_;
    std::vector<Missing> missing_;
    Counter answered_;
    Counter late_;
};

}  // namespace
}  // namespace daqling

DAQLING_MODULE(daqling::LatencyBuffer, "latency_buffer")
