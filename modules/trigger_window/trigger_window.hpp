#pragma once

#include "daqling_core/module/module.hpp"
#include "modules/trigger_window/decision_gate.hpp"

namespace daqling {

/// The settings that say what a trigger asks for around each decision's time. A trigger's `Settings` derive from it.
struct WindowSettings : GateSettings {
    DataSpan before;
    DataSpan after;

    template <typename Settings>
    static void describe(Description<Settings>& module) {
        module.setting("before", &WindowSettings::before, "The event begins this long before the decision's time.");
        module.setting("after", &WindowSettings::after, "The event ends this long after the decision's time.");
        GateSettings::describe(module);
    }

    /// Describes the decisions of a trigger that may take `look_back` to decide about a time. If its decisions
    /// come in order of time and at least `spacing` apart, saying so lets long windows pass through small rings.
    void plan_decisions(Planner& planner, Ticks look_back, Ticks spacing = 0) const {
        plan_decisions(planner, planner.merged(), look_back, spacing);
    }

    /// The same for a trigger that takes its time from `stream`, and not from all its inputs.
    void plan_decisions(Planner& planner, Stream stream, Ticks look_back, Ticks spacing = 0) const {
        const Ticks ticks_before = before.ticks(stream.clock_hz);
        stream.content = Content::decisions;
        stream.max_payload = sizeof(Decision);
        stream.volume = {};
        stream.delay = saturating_add(stream.delay, saturating_add(look_back, ticks_before));
        stream.longest_window = saturating_add(ticks_before, after.ticks(stream.clock_hz));
        stream.longest_overlap = spacing == 0 ? end_of_time : saturating_subtract(stream.longest_window, spacing);
        if (stream.longest_window == 0) {
            planner.refuse("after", R"(would ask for empty events: "before" and "after" are both 0 ticks)");
        }
        planner.set_output(std::move(stream));
        planner.match_by_time();
    }
};

/// Writes the decisions of a trigger, which come in order of time, with their watermarks.
class DecisionWriter {
public:
    DecisionWriter(const WindowSettings& settings, Context& context)
        : gate_{settings, context, DecisionGate::Role::decides},
          before_{settings.before.ticks(context.output().stream().clock_hz)},
          after_{settings.after.ticks(context.output().stream().clock_hz)},
          longest_overlap_{context.output().stream().longest_overlap} {}

    [[nodiscard]] DecisionGate& gate() { return gate_; }
    [[nodiscard]] Ticks before() const { return before_; }
    [[nodiscard]] Ticks after() const { return after_; }

    /// Says that the data have reached `time`, and promises no decision for an earlier time, nor one before `next`.
    void advance(Ticks time, Ticks next = 0) {
        gate_.reach(time);
        gate_.promise(saturating_subtract(std::max(time, next), before_));
    }

    DecisionGate::Verdict decide(Ticks time, SourceId source = 0, std::uint64_t fired = 0) {
        const Decision decision{Window::around(time, before_, after_), fired};
        // While a buffer answers, it reads no further than the next decision. These watermarks let it free all it can.
        gate_.promise(decision.window.begin);
        const auto verdict = gate_.offer(time, source, bytes_of(decision));
        gate_.promise(saturating_subtract(decision.window.end, longest_overlap_));
        return verdict;
    }

private:
    DecisionGate gate_;
    Ticks before_;
    Ticks after_;
    Ticks longest_overlap_;
};

/// A processor that makes decisions.
class Trigger : public Gated<Processor> {
public:
    Trigger(const WindowSettings& settings, Context& context) : decisions_{settings, context} {}

    Progress step(Context& context) final { return gate().end_step(Processor::step(context)); }
    void mark(const Record& /*marker*/, Output& /*output*/) override {}

protected:
    DecisionGate& gate() final { return decisions_.gate(); }
    DecisionWriter& decisions() { return decisions_; }

private:
    DecisionWriter decisions_;
};

}  // namespace daqling
