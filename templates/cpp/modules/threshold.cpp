#include "daqling_core/module/module.hpp"

class Threshold : public daqling::Processor {
public:
    struct Settings {
        std::uint16_t level = 500;
    };

    static void describe(daqling::Description<Settings>& module) {
        module.summary("Passes on the pulses that reach a level.");
        module.setting("level", &Settings::level, "The least amplitude that is kept.");
        module.command("move", &Threshold::move, "Changes the level for the rest of this run.")
            .setting("level", &Settings::level, "The new one.")
            .required();
    }

    Threshold(const Settings& settings, daqling::Context& context)
        : level_{settings.level},
          rejected_{context.counter("rejected")},
          spectrum_{
              context.plot("spectrum", {.x_label = "amplitude", .y_label = "pulses", .points = 100, .high = 1000})} {}

    void process(const daqling::Record& record, daqling::Output& output) override {
        const auto amplitude = record.as<std::uint16_t>();
        spectrum_.fill(amplitude);
        if (amplitude >= level_) {
            output.write(record);
        } else {
            ++rejected_;
        }
    }

private:
    std::string move(const Settings& arguments) {
        level_ = arguments.level;
        return fmt::format("The level is {}.", level_);
    }

    std::uint16_t level_;
    daqling::Counter rejected_;
    daqling::Plot spectrum_;
};

DAQLING_MODULE(Threshold, "threshold")
