#include "daqling_core/module/fragment_source.hpp"

/// Stands in for a digitizer. To read your own, open it in the constructor and ask it in `generate`.
class Pulser : public daqling::FragmentSource {
public:
    struct Settings {
        daqling::Duration period = std::chrono::milliseconds{1};
        std::optional<std::uint64_t> count;
    };

    static void describe(daqling::Description<Settings>& module) {
        module.summary("Gives pulses, each with a 16-bit amplitude from 0 to 999.");
        module.setting("period", &Settings::period, "From one pulse to the next.").at_least(1e-6);
        module.setting("count", &Settings::count, "How many to give. Without it, there is no end.");
    }

    static void plan(const Settings& settings, daqling::Planner& planner) {
        daqling::FragmentStream{.sources = {0}, .max_size = sizeof(std::uint16_t)}.plan(planner);
        if (settings.count) {
            planner.set_finite();
        }
    }

    Pulser(const Settings& settings, daqling::Context& context)
        : FragmentSource{context}, settings_{settings}, context_{context} {}

    daqling::Progress generate() override {
        const std::uint64_t number = context_.output().records();
        if (number == settings_.count) {
            return daqling::Progress::done();
        }
        const daqling::Duration due = static_cast<std::int64_t>(number) * settings_.period;
        if (due > context_.elapsed()) {
            return daqling::Progress::idle(due - context_.elapsed());
        }
        const auto amplitude = static_cast<std::uint16_t>(number * 379 % 1000);
        write({.timestamp = std::chrono::nanoseconds{due}.count()}, daqling::bytes_of(amplitude));
        return daqling::Progress::busy();
    }

private:
    Settings settings_;
    daqling::Context& context_;
};

DAQLING_MODULE(Pulser, "pulser")
