#pragma once

#include <any>
#include <functional>
#include <mutex>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "daqling_core/module/event_order.hpp"
#include "daqling_core/module/input.hpp"
#include "daqling_core/module/log.hpp"
#include "daqling_core/module/output.hpp"
#include "daqling_core/module/spec.hpp"
#include "daqling_core/module/status.hpp"

namespace daqling {

/// A module's view of the framework, for one run. It is for the module's own thread: but see `Workers`.
class Context {
public:
    [[nodiscard]] const std::string& name() const { return spec_.name; }
    [[nodiscard]] const RunInfo& run() const { return run_; }
    [[nodiscard]] Replica replica() const { return spec_.replica; }
    [[nodiscard]] const Value& findings() const { return spec_.findings; }
    /// Whether this module, or one that its data reach, relies on the order of data time.
    [[nodiscard]] bool matched_by_time() const { return spec_.matched_by_time; }
    [[nodiscard]] bool matched_by_sequence() const { return spec_.matched_by_sequence; }

    [[nodiscard]] std::span<Input> inputs() { return inputs_; }
    [[nodiscard]] std::vector<Input*> inputs_with(Content content);
    /// For a module that joins its inputs into one series: whether to pop `record` now, or else leave it in `input`.
    /// That keeps events whole, and those of a farm in order.
    [[nodiscard]] bool is_next(const Input& input, const Record& record) {
        return !joins_events_ || is_next_in_order(input, record);
    }
    /// Whether the module has to give data up before the ring of this `live` input is full. It need not while the
    /// network keeps any input back, and the queue of this one's link has room for what comes meanwhile.
    [[nodiscard]] bool must_spare(const Input& input) const;
    [[nodiscard]] Output& output();
    [[nodiscard]] Log& log() { return log_; }
    /// The module's `Resource`, such as a socket, which is the same in every run.
    template <typename Resource>
    [[nodiscard]] Resource& resource() const {
        return *std::any_cast<const std::shared_ptr<Resource>&>(resource_);
    }

    /// A counter for the live table and the report. It starts each run at 0.
    Counter counter(std::string_view name) { return status_.counter(name, Effect::none, ""); }
    /// The same, but a count above 0 makes the run lossy. The report then gives the count, followed by `meaning`.
    Counter loss_counter(std::string_view name, std::string_view meaning) {
        return status_.counter(name, Effect::loss, meaning);
    }
    /// The same, with any effect.
    Counter counter(std::string_view name, Effect effect, std::string_view meaning) {
        return status_.counter(name, effect, meaning);
    }
    /// For the module that brings a source in. Call it once for each source of the output's description.
    SourceCounters add_source(SourceId source) { return status_.add_source(source); }
    /// A plot or histogram for the web page, which is kept with the run. Call it once for each name.
    Plot plot(std::string_view name, const PlotAxes& axes) { return status_.add_plot(name, axes); }

    /// Puts a line in the report and the log.
    void report(Effect effect, std::string_view text);
    /// Calls for the shift crew's attention until `clear_alarm`, and is kept in the report. Raising one that is active
    /// does nothing, and one keeps its first text. It has no effect on the run's status.
    void raise_alarm(std::string_view name, std::string_view text);
    void clear_alarm(std::string_view name);
    /// Has the report list the files called `<module>.*` in a folder outside the run's own.
    void report_folder(const std::filesystem::path& folder) { status_.add_folder(folder); }

    /// Whether the run has been told to stop. Sources end then; all other modules go on until their inputs end.
    /// A reader that listens is told only once all that is not fed by one has finished, as that may be what sends to
    /// it.
    [[nodiscard]] bool stopping() const { return stopping_; }
    [[nodiscard]] bool paused() const { return paused_at_.has_value(); }
    /// Wall time since the start, without pauses.
    [[nodiscard]] Duration elapsed() const { return paused_at_.value_or(now_()) - started_; }

    /// How often its process has been restarted in this run. Counters and `elapsed` go on from where they were.
    [[nodiscard]] std::uint32_t restarts() const { return status_.shared().restarts; }
    /// For the constructor of a source that gives the same records every time: says that it begins at its data record
    /// number `first`. After a restart, those that it had already given are then left out, and its own counters begin
    /// at 0 again. With a `first` above 0, no marker but watermarks may lie before that record.
    void rewind(std::uint64_t first = 0);

    /// The other side of the context, for whoever runs the module: a node, or the test bench.
    class Driver;

private:
    friend class LinkEnd;
    friend class PacketProcessor;
    friend class Workers;

    Context(const ModuleSpec& spec, const RunInfo& run, Status& status, Log& log,
            std::function<Clock::time_point()> now);

    bool is_next_in_order(const Input& input, const Record& record);
    void begin_step();
    bool end_step();
    void publish();
    void pass_on_delay();
    void update_counters();

    const ModuleSpec& spec_;
    const RunInfo& run_;
    Status& status_;
    Log& log_;
    std::function<Clock::time_point()> now_;
    std::any resource_;
    std::vector<Input> inputs_;
    bool joins_events_;
    EventOrder event_order_;
    std::optional<Output> output_;
    Counter records_in_;
    Counter bytes_in_;
    Counter records_out_;
    Counter bytes_out_;
    bool stopping_ = false;
    bool is_aborted_ = false;
    Clock::time_point started_;
    std::optional<Clock::time_point> paused_at_;
    std::mutex turns_;
    Duration workers_cpu_time_{};

    static RingReader& reader_of(const Input& input) { return *input.reader_; }
};

class Context::Driver {
public:
    Driver(const ModuleSpec& spec, const RunInfo& run, Status& status, Log& log,
           std::function<Clock::time_point()> now = Clock::now)
        : context_{spec, run, status, log, std::move(now)} {}

    [[nodiscard]] Context& context() { return context_; }

    void lend(std::any resource) { context_.resource_ = std::move(resource); }
    /// Connects the next input of the spec.
    void connect_input(std::shared_ptr<Ring> ring, Doorbell* writer);
    void connect_output(RingWriter& writer, std::function<void(std::size_t)> wait_for_space);
    /// Has the output's records handed to a module in line. The output must be connected.
    void connect_in_line(InLineLink& link);

    /// For a restarted module, once it is connected: takes up the accounts of its predecessor.
    void resume();
    /// For a restarted module that has inputs: closes the event that was left open, or marks the hole in the data.
    void mend_output();

    /// Keeps the module's workers from the context and the log.
    [[nodiscard]] std::unique_lock<std::mutex> take_turn() { return std::unique_lock{context_.turns_}; }
    [[nodiscard]] Duration workers_cpu_time() const { return context_.workers_cpu_time_; }

    /// Gives each input its next batch.
    void begin_step() { context_.begin_step(); }
    /// Publishes the output, releases the inputs and updates the counters. Returns whether any input moved on.
    bool end_step() { return context_.end_step(); }
    void update_counters() { context_.update_counters(); }
    [[nodiscard]] bool has_news() const;

    /// Makes `elapsed` count on from this.
    void start_clock(Duration elapsed = {}) { context_.started_ = context_.now_() - elapsed; }
    void set_stopping() { context_.stopping_ = true; }
    void set_paused(bool paused);
    /// Ends that input if its producer has died.
    void check_producer(std::size_t input) { reader_of(context_.inputs_.at(input)).check_writer(); }
    /// Ends all inputs after what they hold now.
    void abandon_inputs();

private:
    Context context_;
};

}  // namespace daqling
