#include <cmath>

#include "daqling_core/module/module.hpp"

/// A processor with a command, and with each kind of account.
class Gain : public daqling::Processor {
public:
    struct Settings {
        double factor = 1;
    };

    static void describe(daqling::Description<Settings>& module) {
        module.summary("Multiplies each value.");
        module.accepts({daqling::Content::fragments});
        module.setting("factor", &Settings::factor, "By this.").at_least(0);
        module.command("tune", &Gain::tune, "Changes the factor.")
            .setting("factor", &Settings::factor, "The new one.")
            .required();
    }

    static void plan(const Settings& /*settings*/, daqling::Planner& planner) {
        planner.match_by_time();
        planner.reserve_plot_points(2000);
        planner.forbid_replicas("it has one plot");
    }

    Gain(const Settings& settings, daqling::Context& context)
        : context_{context},
          factor_{settings.factor},
          odd_{context.counter("odd")},
          clipped_{context.loss_counter("clipped", "values were clipped")},
          values_{context.plot("values", {.x_label = "value", .y_label = "packets", .points = 2, .high = 100})},
          last_{context.plot("last", {.points = 2000})} {}

    void process(const daqling::Record& record, daqling::Output& output) override {
        const auto value = record.as<std::uint16_t>();
        values_.fill(value);
        last_.set(record.source, value);
        odd_ += value % 2;
        const double product = std::floor(factor_ * value);
        if (product > 140) {
            ++clipped_;
            context_.raise_alarm("clipping", "a value is too high");
        }
        const auto result = static_cast<std::uint16_t>(std::min(product, 140.0));
        std::ranges::copy(daqling::bytes_of(result), output.reserve(sizeof result).begin());
        output.commit(record);
    }

    void advance(daqling::Ticks watermark, daqling::Output& output) override { output.watermark(watermark); }
    void mark(const daqling::Record& marker, daqling::Output& output) override { output.write(marker); }

    void finish(daqling::Output& output) override {
        context_.clear_alarm("clipping");
        context_.log().info("replica {} has given {}", context_.replica().index, output.records());
    }

private:
    std::string tune(const Settings& arguments) {
        if (arguments.factor > 100) {
            throw daqling::Error{"{} is too much", arguments.factor};
        }
        factor_ = arguments.factor;
        return fmt::format("The factor is {}.", factor_);
    }

    daqling::Context& context_;
    double factor_;
    daqling::Counter odd_;
    daqling::Counter clipped_;
    daqling::Plot values_;
    daqling::Plot last_;
};

DAQLING_MODULE(Gain, "gain")
