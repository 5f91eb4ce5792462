#include "daqling_core/module/module.hpp"
#include "modules/multiplicity_trigger/coincidence.hpp"
#include "modules/trigger_window/trigger_window.hpp"

namespace daqling {
namespace {

class MultiplicityTrigger : public Trigger {
public:
    struct Settings : WindowSettings {
        Settings() : WindowSettings{.before = 2048, .after = 8192} {}

        std::uint32_t min_hits = 30;
        DataSpan window = 4096;
    };

    static void describe(Description<Settings>& module) {
        module.summary("Asks for an event when enough hits fall into a sliding window.");
        module.accepts({Content::hits});
        module
            .setting("min_hits", &Settings::min_hits,
                     "Decide at this many hits. The decision's time is that of the first.")
            .at_least(1);
        module.setting("window", &Settings::window, "The hits must start within this span.").at_least(1);
        WindowSettings::describe(module);
        describe_commands(module);
    }

    static void plan(const Settings& settings, Planner& planner) {
        const Ticks window = settings.window.ticks(planner.merged().clock_hz);
        if (window == 0) {
            planner.refuse("window", R"(has a "window" of less than one tick)");
        }
        settings.plan_decisions(planner, window, settings.after.ticks(planner.merged().clock_hz));
    }

    MultiplicityTrigger(const Settings& settings, Context& context)
        : Trigger{settings, context},
          coincidence_{
              {settings.min_hits, settings.window.ticks(context.output().stream().clock_hz), decisions().after()}},
          hits_{context.counter("hits")},
          late_{context.loss_counter("late", "hits came too late to be counted")} {}

    void process(const Record& record, Output& /*output*/) override {
        for (const auto& hit : record.items<Hit>()) {
            ++(coincidence_.add(hit.time_start) ? hits_ : late_);
        }
    }

    void advance(Ticks watermark, Output& /*output*/) override {
        decide_before(watermark);
        decisions().advance(coincidence_.earliest_undecided());
    }

    void finish(Output& /*output*/) override { decide_before(end_of_time); }

private:
    void decide_before(Ticks watermark) {
        coincidence_.advance(watermark, [this](Ticks time) { decisions().decide(time); });
    }

    Coincidence coincidence_;
    Counter hits_;
    Counter late_;
};

}  // namespace
}  // namespace daqling

DAQLING_MODULE(daqling::MultiplicityTrigger, "multiplicity_trigger")
