#include <algorithm>

#include "daqling_core/module/module.hpp"
#include "daqling_core/platform/installation.hpp"
#include "modules/pacer/pacer.hpp"
#include "modules/recorder/stream_chunker.hpp"

namespace daqling {
namespace {

constexpr Duration flush_period = std::chrono::seconds{1};

/// Writes all its inputs to one run file, each in the order in which it came.
class Recorder : public Module {
public:
    static constexpr bool has_output = false;

    struct Settings {
        std::string mode = "continuous";
        std::optional<std::filesystem::path> directory;
        Rate max_rate;
        std::string io = "direct";
    };

    static void describe(Description<Settings>& module) {
        module.summary("Writes its inputs to a run file, with checksums.");
        module.accepts({Content::fragments, Content::hits, Content::decisions, Content::answers, Content::events});
        module.setting("mode", &Settings::mode, "When it records.").one_of({"continuous"});
        module.setting("directory", &Settings::directory,
                       "Write into a folder for each run in this one, and not into the run's own folder.");
        module.setting(
            "max_rate", &Settings::max_rate,
            R"(Write no faster than this, such as "200 MB/s", to spare a shared disk or to rehearse a slow one.)");
        module
            .setting("io", &Settings::io,
                     R"("direct" is io_uring with O_DIRECT, where granted; "plain" goes through the page cache.)")
            .one_of({"direct", "plain"});
    }

    static void plan(const Settings& settings, Planner& planner) {
        if (!settings.max_rate.is_max() && (!settings.max_rate.of_bytes || settings.max_rate.per_second < 1e3)) {
            planner.refuse("max_rate", R"(needs "max_rate" in bytes or bits, such as "200 MB/s", and at least 1 kB/s)");
        }
    }

    Recorder(const Settings& settings, Context& context)
        : file_{make_folder(settings, context) / (context.name() + ".0000.daq"), describe_file(context).dump(),
                settings.io == "direct" ? RunFileWriter::Io::direct : RunFileWriter::Io::plain},
          pacer_{settings.max_rate.per_second},
          file_bytes_{context.counter("file_bytes")} {
        for (auto& input : context.inputs()) {
            streams_.emplace_back(input, static_cast<std::uint32_t>(streams_.size()), file_);
        }
        if (settings.directory) {
            context.report_folder(file_.path().parent_path());
        }
        if (!file_.fallback().empty()) {
            context.report(Effect::none, "uses plain writes, which cost more CPU: " + file_.fallback());
        }
    }

    Progress step(Context& context) override {
        const auto now = Clock::now();
        const std::uint64_t taken = take(now);
        const bool ended = std::ranges::all_of(context.inputs(), &Input::ended);
        if (ended || now >= next_flush_) {
            std::ranges::for_each(streams_, &StreamChunker::flush);
            next_flush_ = now + flush_period;
            file_.sync_soon();
        }
        // With writes under way and nothing new, the disk is the thing to wait for.
        file_.reap(taken == 0 ? std::chrono::milliseconds{1} : Duration{});
        std::ranges::for_each(streams_, &StreamChunker::release);
        if (ended) {
            file_.close();
        }
        file_bytes_.set(file_.bytes_written());
        if (ended) {
            return Progress::done();
        }
        if (!file_.idle()) {
            return Progress::idle(Duration{});
        }
        // The framework steps an idle module several times a second, which is enough for the flush.
        return Progress::idle(pacer_.wait(now));
    }

private:
    static std::filesystem::path make_folder(const Settings& settings, Context& context) {
        if (!settings.directory) {
            return context.run().folder;
        }
        auto folder = *settings.directory / context.run().folder.filename();
        std::error_code error;
        if (std::filesystem::create_directories(folder, error); error) {
            throw Error{"cannot make the folder {}: {}", folder.string(), error.message()};
        }
        return folder;
    }

    static Value describe_file(Context& context) {
        Value streams = Value::list();
        for (const auto& input : context.inputs()) {
            Value stream = input.stream().write();
            stream.add("module", input.name());
            streams.push(std::move(stream));
        }
        return Value::object({{"run", context.run().number},
                              {"recorder", context.name()},
                              {"part", 0},
                              {"software", std::string{version()}},
                              {"streams", std::move(streams)},
                              {"topology", context.run().topology}});
    }

    /// Takes a batch of each input, as far as `max_rate` allows.
    std::uint64_t take(Clock::time_point now) {
        const std::uint64_t share = (pacer_.allowance(now) + streams_.size() - 1) / streams_.size();
        std::uint64_t taken = 0;
        for (auto& stream : streams_) {
            taken += stream.take(share);
        }
        pacer_.spend(taken, now);
        return taken;
    }

    RunFileWriter file_;
    std::deque<StreamChunker> streams_;
    Pacer pacer_;
    Clock::time_point next_flush_ = Clock::now() + flush_period;
    Counter file_bytes_;
};

}  // namespace
}  // namespace daqling

DAQLING_MODULE(daqling::Recorder, "recorder")
