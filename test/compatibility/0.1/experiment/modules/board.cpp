#include "daqling_core/module/fragment_source.hpp"

/// A source with a setting of each type, a resource and a plan. A packet holds 10 * its sequence + its source.
class Board : public daqling::FragmentSource {
public:
    struct Settings {
        std::optional<std::uint64_t> count;
        daqling::SourceList sources{{0}};
        daqling::DataSpan period;
        std::vector<std::uint64_t> skip;
        std::filesystem::path file;
        std::string mode = "slow";
        bool armed = false;
        daqling::Size fifo{1024};
        daqling::Rate rate;
        daqling::Duration timeout{};
        daqling::PacketFormat format;
    };

    struct Resource {
        explicit Resource(const Settings& settings) : name{settings.file.filename()} {}
        std::string name;
    };

    static void describe(daqling::Description<Settings>& module) {
        module.summary("Counts.");
        module.setting("count", &Settings::count, "Packets of each source.").at_least(1).at_most(1000);
        module.setting("sources", &Settings::sources, "Their ids.");
        module.setting("period", &Settings::period, "From one to the next.").required();
        module.setting("skip", &Settings::skip, "Sequences that it loses.");
        module.setting("file", &Settings::file, "A path.").required().existing_file();
        module.setting("mode", &Settings::mode, "A choice.").one_of({"slow", "fast"});
        module.setting("armed", &Settings::armed, "A truth value.");
        module.setting("fifo", &Settings::fifo, "A size.");
        module.setting("rate", &Settings::rate, "A rate.");
        module.setting("timeout", &Settings::timeout, "A wall time.");
        module.setting("format", &Settings::format, "A format.");
    }

    static void plan(const Settings& settings, daqling::Planner& planner) {
        if (!settings.armed) {
            planner.refuse("armed", "must be armed");
        }
        daqling::FragmentStream{.sources = settings.sources.ids, .max_size = 2, .format = settings.format}.plan(planner);
        if (settings.count) {
            planner.set_finite();
        }
    }

    Board(const Settings& settings, daqling::Context& context)
        : FragmentSource{context}, settings_{settings}, period_{settings.period.ticks(1e9)} {
        context.report(daqling::Effect::none,
                       fmt::format("{} {} {} {} {} {}", context.resource<Resource>().name, settings.mode,
                                   settings.fifo.bytes, settings.rate.records_per_second(2),
                                   settings.timeout / std::chrono::milliseconds{1}, context.restarts()));
    }

    daqling::Progress generate() override {
        if (sequence_ == settings_.count) {
            return daqling::Progress::done();
        }
        if (std::ranges::count(settings_.skip, sequence_) == 0) {
            for (const auto source : settings_.sources.ids) {
                const auto value = static_cast<std::uint16_t>(10 * sequence_ + source);
                write({.source = source, .sequence = sequence_, .timestamp = sequence_ * period_},
                      daqling::bytes_of(value));
            }
        }
        ++sequence_;
        return sequence_ % 2 == 0 ? daqling::Progress::busy() : daqling::Progress::idle(std::chrono::microseconds{10});
    }

private:
    Settings settings_;
    daqling::Ticks period_;
    std::uint64_t sequence_ = 0;
};

DAQLING_MODULE(Board, "board")
