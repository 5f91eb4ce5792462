#include <algorithm>
#include <numeric>

#include "modules/pacer/pacer.hpp"
#include "modules/recorder/gap_watch.hpp"
#include "modules/recorder/on_command.hpp"
#include "modules/recorder/recorder_settings.hpp"

namespace daqling {
namespace {

/// An idle module may be stepped a quarter of a second late. That leaves the disk a third of the promised second.
constexpr Duration flush_period = std::chrono::milliseconds{400};

/// Writes its inputs to run files, each in the order in which it came.
class Recorder : public Module {
public:
    static constexpr bool has_output = false;

    using Settings = RecorderSettings;
    struct NoArguments {};

    static void describe(Description<Settings>& module) {
        module.summary("Writes its inputs to run files, with checksums: all the time, or on command.");
        module.accepts({Content::fragments, Content::hits, Content::decisions, Content::answers, Content::events,
                        Content::histograms});
        Settings::describe(module);
        auto arguments =
            module.command("record", &Recorder::record, R"(On command: writes a new file, from "history" before now.)");
        arguments.setting("duration", &OnCommand::Request::duration, "Until this long after now.").required();
        arguments.setting("start", &OnCommand::Request::start,
                          R"(Record from this timestamp instead, for "duration". It may be past or to come.)");
        module.command("stop_recording", &Recorder::stop_recording,
                       "On command: ends the recording now, and drops those that are to come.");
    }

    static void plan(const Settings& settings, Planner& planner) {
        if (!settings.max_rate.is_max() && (!settings.max_rate.of_bytes || settings.max_rate.per_second < 1e3)) {
            planner.refuse("max_rate", R"(needs "max_rate" in bytes or bits, such as "200 MB/s", and at least 1 kB/s)");
        }
        if (settings.is_on_command()) {
            OnCommand::plan(settings.history, planner);
        } else if (settings.history.ticks(1e9) > 0) {
            planner.refuse("history", R"(has a "history", which only the "mode" "on_command" uses)");
        }
        if (settings.max_file_gap) {
            if (settings.is_on_command() || !planner.inputs_with(Content::histograms).empty()) {
                planner.refuse("max_file_gap", R"(cannot use "max_file_gap" on command, or with histograms)");
            }
            std::vector<std::size_t> all(planner.inputs().size());
            std::iota(all.begin(), all.end(), 0);
            (void)planner.merged(all);  // It refuses different clocks.
        }
    }

    Recorder(const Settings& settings, Context& context)
        : files_{file_options(settings), context}, pacer_{settings.max_rate.per_second} {
        for (auto& input : context.inputs()) {
            chunkers_.emplace_back(input, static_cast<std::uint32_t>(chunkers_.size()), files_, context);
        }
        if (settings.is_on_command()) {
            on_command_.emplace(settings.history, files_, chunkers_, context);
        } else {
            files_.current();
        }
        if (settings.max_file_gap) {
            gaps_.emplace(settings.max_file_gap->ticks(context.inputs().front().stream().clock_hz), context.inputs());
        }
        if (context.restarts() > 0) {
            count_what_was_left(context);
        }
    }

    Progress step(Context& context) override {
        const auto now = Clock::now();
        const std::uint64_t share = (pacer_.allowance(now) + chunkers_.size() - 1) / chunkers_.size();
        const std::uint64_t taken = on_command_ ? on_command_->take(share) : take(share, context);
        pacer_.spend(taken, now);
        if (on_command_ ? on_command_->ended() : std::ranges::all_of(context.inputs(), &Input::ended)) {
            std::ranges::for_each(chunkers_, &StreamChunker::leave_file);
            if (on_command_) {
                on_command_->finish();
            }
            return Progress::done();
        }
        const bool has_crossed = gaps_ && gaps_->cross(context.elapsed());
        if (has_crossed && gaps_->has_data()) {
            files_.retire();
        }
        if (now >= next_flush_) {
            std::ranges::for_each(chunkers_, &StreamChunker::flush);
            next_flush_ = now + flush_period;
            files_.sync_soon();
        }
        // With writes under way and nothing new, the disk is the thing to wait for.
        const bool has_news = on_command_ && !std::ranges::all_of(context.inputs(), &Input::is_drained);
        files_.tend(taken == 0 && !has_news ? std::chrono::milliseconds{1} : Duration{});
        release(context);
        files_.close_unused();
        if (taken > 0 || has_crossed) {
            return Progress::busy();
        }
        // The framework steps an idle module several times a second, which is enough for the flush.
        return Progress::idle(files_.idle() && share > 0 ? std::nullopt : std::optional{wait(now)});
    }

private:
    static FileSeries::Options file_options(const Settings& settings) {
        return {.directories = settings.directory.all,
                .floor = settings.min_free_space,
                .limits = {settings.max_file_size.value_or(Size{PartFile::unlimited}).bytes,
                           settings.max_file_events.value_or(PartFile::unlimited)},
                .longest = settings.max_file_duration,
                .io = settings.io == "direct" ? RunFileWriter::Io::direct : RunFileWriter::Io::plain};
    }

    /// What the recorder before this one had read, and not seen to its end.
    void count_what_was_left(Context& context) const {
        std::uint64_t settled = context.counter("recorded").value();
        if (on_command_) {
            settled += context.counter("not_recorded").value() + context.counter("overrun").value();
        }
        context.counter("unwritten").set(saturating_subtract(context.counter("records_in").value(), settled));
    }

    std::string record(const OnCommand::Request& request) { return on_command().record(request); }
    std::string stop_recording(const NoArguments& /*arguments*/) { return on_command().stop(); }

    OnCommand& on_command() {
        if (!on_command_) {
            throw Error{R"(records all the time. Its commands are for the "mode" "on_command")"};
        }
        return *on_command_;
    }

    /// Takes a batch of each input, but no more than about `budget` bytes of it. Returns the bytes taken.
    std::uint64_t take(std::uint64_t budget, Context& context) {
        std::uint64_t total = 0;
        for (std::size_t index = 0; index < chunkers_.size(); ++index) {
            Input& input = context.inputs()[index];
            std::uint64_t taken = 0;
            while (const Record* record = taken < budget ? input.peek() : nullptr) {
                if (gaps_ && !gaps_->admits(index, *record)) {
                    break;
                }
                chunkers_[index].add(*record, input.position());
                taken += record->bytes().size();
                input.pop(*record);
                chunkers_[index].flush_if_full();
            }
            total += taken;
        }
        return total;
    }

    /// Gives the rings back whatever has reached the disk, or is not wanted.
    void release(Context& context) {
        for (std::size_t index = 0; index < chunkers_.size(); ++index) {
            chunkers_[index].tend();
            Input& input = context.inputs()[index];
            input.hold_from(chunkers_[index].needs_from().value_or(on_command_ ? on_command_->needs_from(index)
                                                                               : input.position()));
        }
    }

    [[nodiscard]] Duration wait(Clock::time_point now) const {
        return files_.idle() ? pacer_.wait(now).value_or(Duration{}) : Duration{};
    }

    // They end in reverse order, and the files are closed last.
    FileSeries files_;
    std::deque<StreamChunker> chunkers_;
    std::optional<OnCommand> on_command_;
    std::optional<GapWatch> gaps_;
    Pacer pacer_;
    Clock::time_point next_flush_ = Clock::now() + flush_period;
};

}  // namespace
}  // namespace daqling

DAQLING_MODULE(daqling::Recorder, "recorder")
