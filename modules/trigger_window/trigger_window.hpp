#pragma once

#include "daqling_core/module/module.hpp"

namespace daqling {

/// The settings that say what a trigger asks for around each decision's time. A trigger's `Settings` derive from it.
struct WindowSettings {
    DataSpan before;
    DataSpan after;

    template <typename Settings>
    static void describe(Description<Settings>& module) {
        module.setting("before", &WindowSettings::before, "The event begins this long before the decision's time.");
        module.setting("after", &WindowSettings::after, "The event ends this long after the decision's time.");
    }

    /// Describes the decisions of a trigger that may take `look_back` to decide about a time. If its decisions
    /// come in order of time and at least `spacing` apart, saying so lets long windows pass through small rings.
    void plan_decisions(Planner& planner, Ticks look_back, Ticks spacing = 0) const {
        Stream stream = planner.merged();
        const Ticks ticks_before = before.ticks(stream.clock_hz);
        stream.content = Content::decisions;
        stream.max_payload = sizeof(Window);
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
        : output_{context.output()},
          before_{settings.before.ticks(output_.stream().clock_hz)},
          after_{settings.after.ticks(output_.stream().clock_hz)},
          decisions_{context.counter("decisions")} {}

    [[nodiscard]] Ticks after() const { return after_; }

    /// Promises that there will be no decision for an earlier time.
    void advance(Ticks time) { output_.watermark(saturating_subtract(time, before_)); }

    void decide(Ticks time) {
        // While a buffer answers, it reads no further than the next decision. These watermarks let it free all it can.
        advance(time);
        output_.decision(time, Window::around(time, before_, after_));
        output_.watermark(saturating_subtract(saturating_add(time, after_), output_.stream().longest_overlap));
        ++decisions_;
    }

private:
    Output& output_;
    Ticks before_;
    Ticks after_;
    Counter decisions_;
};

}  // namespace daqling
