#include <set>

#include "daqling_core/module/module.hpp"
#include "modules/trigger_window/trigger_window.hpp"

namespace daqling {
namespace {

/// Decides when it is told to. Of its inputs it uses only the watermarks.
class SoftwareTrigger : public Trigger {
public:
    struct Settings : WindowSettings {
        Settings() : WindowSettings{.before = 0, .after = 1} {}
    };

    struct Request {
        std::optional<Ticks> time;
    };

    static void describe(Description<Settings>& module) {
        module.summary("Asks for an event on command.");
        module.accepts({Content::fragments, Content::hits});
        WindowSettings::describe(module);
        module.command("trigger", &SoftwareTrigger::trigger, "Ask for an event.")
            .setting("time", &Request::time,
                     "Its timestamp, in ticks. Without it, the time that the data have reached.");
        describe_commands(module);
    }

    static void plan(const Settings& settings, Planner& planner) { settings.plan_decisions(planner, 0); }

    SoftwareTrigger(const Settings& settings, Context& context)
        : Trigger{settings, context},
          context_{context},
          untimed_{context.counter("untimed", Effect::irreproducible,
                                   "decisions took their time from when the command came")} {}

    void process(const Record& /*record*/, Output& /*output*/) override {}

    void advance(Ticks watermark, Output& /*output*/) override {
        now_ = watermark;
        decide_until(now_);
        decisions().advance(now_);
    }

    void finish(Output& /*output*/) override { decide_until(end_of_time); }

private:
    std::string trigger(const Request& request) {
        if (context_.paused()) {
            throw Error{"the run is paused. Resume it first"};
        }
        if (!request.time && now_ == 0) {
            throw Error{R"(its input has told it no time yet. Wait for data, or give a "time")"};
        }
        const Ticks time = request.time.value_or(now_);
        if (time < now_) {
            throw Error{"time {} has passed: the data are at {}, and the buffers have let go of what is earlier", time,
                        now_};
        }
        if (time > now_) {
            const auto earlier = std::distance(planned_.begin(), planned_.upper_bound(time));
            planned_.insert(time);
            return fmt::format(
                "decision {} at {}, once the data get there. Its number holds unless one before it is "
                "added or vetoed",
                gate().next_number() + static_cast<std::uint64_t>(earlier), time);
        }
        const std::uint64_t number = gate().next_number();
        require_accepted(decisions().decide(time));
        untimed_ += request.time ? 0 : 1;
        return fmt::format("decision {} at {}", number, time);
    }

    static void require_accepted(DecisionGate::Verdict verdict) {
        switch (verdict) {
            case DecisionGate::Verdict::accepted:
                return;
            case DecisionGate::Verdict::during_pause:
                throw Error{"the run is paused. Resume it first"};
            case DecisionGate::Verdict::too_close:
                throw Error{R"(that is within "min_distance" of the last decision)"};
            case DecisionGate::Verdict::inhibited:
                throw Error{R"(vetoed, as it is inhibited. Send it "allow")"};
            case DecisionGate::Verdict::busy:
                throw Error{"vetoed, as it is out of credit. Try again when its earlier events are out"};
        }
    }

    void decide_until(Ticks time) {
        for (; !planned_.empty() && *planned_.begin() <= time; planned_.erase(planned_.begin())) {
            decisions().decide(*planned_.begin());
        }
    }

    Context& context_;
    Ticks now_ = 0;
    std::multiset<Ticks> planned_;
    Counter untimed_;
};

}  // namespace
}  // namespace daqling

DAQLING_MODULE(daqling::SoftwareTrigger, "software_trigger")
