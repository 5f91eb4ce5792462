#include <thread>

#include "daqling_core/module/event_filter.hpp"

namespace daqling {
namespace {

/// Keeps the events whose number is a multiple of `factor`, and counts what it was shown.
class EventSieve : public EventFilter {
public:
    struct Settings {
        std::uint32_t factor = 1;
        Duration sleep{};
    };

    struct Tuning {
        std::uint32_t factor = 1;
        std::string note;
        std::optional<std::filesystem::path> file;
    };

    struct Alarm {
        bool active = true;
    };

    static void describe(Description<Settings>& module) {
        module.accepts({Content::events});
        module.setting("factor", &Settings::factor, "Keep one event in this many.").at_least(1);
        module.setting("sleep", &Settings::sleep, "How long it takes over an event.");
        auto tune = module.command("tune", &EventSieve::tune, "Changes the factor, and answers with its arguments.");
        tune.setting("factor", &Tuning::factor, "The new one.").at_least(1);
        tune.setting("note", &Tuning::note, "Any text.");
        tune.setting("file", &Tuning::file, "Any path.");
        module.command("alarm", &EventSieve::alarm, "Raises an alarm.")
            .setting("active", &Alarm::active, "Or clears it.");
    }

    EventSieve(const Settings& settings, Context& context)
        : EventFilter{context},
          context_{context},
          settings_{settings},
          fragments_{context.counter("fragments")},
          incomplete_{context.counter("incomplete")} {}

    bool accept(const EventView& event) override {
        std::this_thread::sleep_for(settings_.sleep);
        for (const Record& fragment : event.fragments()) {
            fragments_ += event.window().overlaps({fragment.timestamp, fragment.end()}) ? 1 : 0;
        }
        incomplete_ += event.is_complete() ? 0 : 1;
        return event.number() % settings_.factor == 0;
    }

private:
    std::string tune(const Tuning& tuning) {
        if (tuning.factor == 13) {
            throw Error{"13 is unlucky"};
        }
        settings_.factor = tuning.factor;
        return fmt::format("{} {} {}", tuning.factor, tuning.note, tuning.file.value_or("").string());
    }

    std::string alarm(const Alarm& alarm) {
        if (alarm.active) {
            context_.raise_alarm("clog", "the sieve is clogged");
        } else {
            context_.clear_alarm("clog");
        }
        return "done";
    }

    Context& context_;
    Settings settings_;
    Counter fragments_;
    Counter incomplete_;
};

}  // namespace
}  // namespace daqling

DAQLING_MODULE(daqling::EventSieve, "event_sieve")
