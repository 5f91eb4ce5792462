#include <algorithm>

#include "daqling_core/module/module.hpp"
#include "modules/trigger_merger/decision_merge.hpp"
#include "modules/trigger_window/decision_gate.hpp"

namespace daqling {
namespace {

/// Makes one stream of decisions from several.
class TriggerMerger : public Gated<Module> {
public:
    struct Settings : GateSettings {
        bool join = false;
        std::optional<DataSpan> max_window;
    };

    static void describe(Description<Settings>& module) {
        module.summary("Makes one stream of decisions from those of several triggers.");
        module.accepts({Content::decisions});
        module.needs_every_record();
        module.setting("join", &Settings::join, "Make one decision of those whose windows overlap.");
        module.setting("max_window", &Settings::max_window,
                       "The longest that joining may make a window. Without it, the sum of the inputs' windows.");
        GateSettings::describe(module);
        describe_commands(module);
    }

    static void plan(const Settings& settings, Planner& planner) {
        if (planner.inputs().size() > DecisionMerge::max_inputs) {
            planner.refuse("", "has {} inputs, and can tell only {} apart. Merge them in two stages",
                           planner.inputs().size(), DecisionMerge::max_inputs);
        }
        if (settings.max_window && !settings.join) {
            planner.refuse("max_window", R"(has a "max_window", which needs "join": true)");
        }
        Stream stream = planner.merged();
        stream.max_payload = sizeof(Decision);
        stream.longest_overlap = end_of_time;
        if (settings.join) {
            Ticks sum = 0;
            for (const auto& input : planner.inputs()) {
                sum = saturating_add(sum, input.stream.longest_window);
            }
            const Ticks longest = settings.max_window.value_or(sum).ticks(stream.clock_hz);
            if (longest < stream.longest_window) {
                planner.refuse("max_window", R"(has a "max_window" of {} ticks, but one input alone asks for {})",
                               longest, stream.longest_window);
            }
            stream.longest_window = longest;
            // A window stays open until the inputs have passed its end.
            stream.delay = saturating_add(stream.delay, longest);
        }
        planner.set_output(std::move(stream));
        planner.match_by_time();
    }

    TriggerMerger(const Settings& settings, Context& context)
        : gate_{settings, context, DecisionGate::Role::relays},
          merge_{settings.join ? context.output().stream().longest_window : 0},
          joined_{context.counter("joined")},
          late_{context.loss_counter("late", "decisions came behind their own trigger's watermark, and are left out")} {
        constexpr std::size_t longest_name = 40;  // That fits into the name of a counter.
        for (const auto& input : context.inputs()) {
            counts_.push_back(context.counter(input.name().size() <= longest_name
                                                  ? fmt::format("from_{}", input.name())
                                                  : fmt::format("from_{}", counts_.size())));
        }
    }

    Progress step(Context& context) override {
        // A trigger that is ahead is read all the same: held back, it might hold the data that the others still need.
        constexpr std::size_t most_kept = 1U << 16U;
        const auto inputs = context.inputs();
        const Ticks slowest = earliest_watermark(inputs);
        for (SourceId index = 0; index < inputs.size(); ++index) {
            if (merge_.size() < most_kept || inputs[index].watermark() == slowest) {
                read(index, inputs[index]);
            }
        }
        merge_.advance(earliest_watermark(inputs), [this](const DecisionMerge::Entry& entry) {
            gate_.promise(entry.decision.window.begin);
            gate_.offer(entry.time, entry.input, bytes_of(entry.decision));
        });
        joined_.set(merge_.joined());
        gate_.reach(merge_.watermark());
        gate_.promise(merge_.watermark());
        return gate_.end_step(std::ranges::all_of(inputs, &Input::ended) ? Progress::done() : Progress::idle());
    }

private:
    DecisionGate& gate() override { return gate_; }

    static Ticks earliest_watermark(std::span<const Input> inputs) {
        return std::ranges::min_element(inputs, {}, &Input::watermark)->watermark();
    }

    void read(SourceId index, Input& input) {
        while (const Record* record = input.peek()) {
            if (record->kind == Kind::decision) {
                ++counts_[index];
                if (const auto window = record->as<Window>(); window.begin >= input.stated_watermark()) {
                    merge_.add(index, record->timestamp, window);
                } else {
                    ++late_;
                }
            }
            input.pop(*record);
        }
    }

    DecisionGate gate_;
    DecisionMerge merge_;
    std::vector<Counter> counts_;
    Counter joined_;
    Counter late_;
};

}  // namespace
}  // namespace daqling

DAQLING_MODULE(daqling::TriggerMerger, "trigger_merger")
