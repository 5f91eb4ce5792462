#include "daqling_core/module/module.hpp"

/// Passes on one record in every `factor`.
class Thinner : public daqling::Processor {
public:
    struct Settings {
        std::uint32_t factor = 10;
    };

    static void describe(daqling::Description<Settings>& module) {
        module.summary("Passes on one record in every few.");
        module.setting("factor", &Settings::factor, "Keep one record in this many.").at_least(1);
    }

    Thinner(const Settings& settings, daqling::Context& context)
        : factor_{settings.factor}, rejected_{context.counter("rejected")} {}

    void process(const daqling::Record& record, daqling::Output& output) override {
        if (record.sequence % factor_ == 0) {
            output.write(record);
        } else {
            ++rejected_;
        }
    }

private:
    std::uint32_t factor_;
    daqling::Counter rejected_;
};

DAQLING_MODULE(Thinner, "thinner")
