#include <set>

#include "daqling_core/module/packet_processor.hpp"
#include "modules/histogram/overview.hpp"
#include "modules/histogram/snapshot_writer.hpp"
#include "modules/histogram/time_share.hpp"

namespace daqling::histogram {
namespace {

constexpr std::uint64_t most_classes_unasked = 16;
constexpr Duration plot_period = std::chrono::milliseconds{500};
constexpr Duration wait_for_room = std::chrono::milliseconds{2};
// The shares of its time that the module takes from a busy input. In line it cannot tell whether that is busy.
constexpr double plot_share = 0.02;
constexpr double snapshot_share = 0.05;
constexpr double in_line_snapshot_share = 0.1;

/// Counts entries by channel, class and bin, and writes the table now and then and at the end.
class Histogram : public PacketProcessor {
public:
    struct Settings {
        EntryLayout layout;
        std::uint32_t channels = 1;
        std::optional<std::uint32_t> classes;
        std::uint32_t bins = 1024;
        std::optional<std::uint32_t> channels_per_source;
        std::uint32_t workers = 1;
        std::optional<Duration> snapshot_period = std::chrono::minutes{10};

        [[nodiscard]] TableShape shape() const {
            return {channels, classes.value_or(static_cast<std::uint32_t>(limit_of(layout.category).value_or(1))),
                    bins};
        }
    };

    /// Its memory is claimed once, before the first run.
    struct Resource : CountTable {
        explicit Resource(const Settings& settings) : CountTable{settings.shape()} {}
    };

    struct NoArguments {};

    static void describe(Description<Settings>& module) {
        module.summary("Counts the entries of packets, or hits, by channel, class and bin.");
        module.accepts({Content::fragments, Content::hits});
        module
            .setting("layout", &Settings::layout,
                     R"(Where an entry keeps its channel, class and value: "tristan", "tristan_list_wave", "hits", a )"
                     "JSON file or an object.")
            .required();
        module.setting("channels", &Settings::channels, "The table has channels 0 to this, less one.")
            .required()
            .at_least(1);
        module.setting("classes", &Settings::classes, "Without it, as many as the layout can tell apart.").at_least(1);
        module.setting("bins", &Settings::bins, "They divide the layout's range of values evenly.").at_least(1);
        module
            .setting("channels_per_source", &Settings::channels_per_source,
                     "For sources that each count their channels from 0: the table has this many for each, by id.")
            .at_least(1);
        module.setting("workers", &Settings::workers, "Threads that count. They share one table.")
            .at_least(1)
            .at_most(64);
        module.setting("snapshot_period", &Settings::snapshot_period, "How often the table is written during a run.")
            .or_word("never")
            .at_least(0.01);
        module.command("snapshot", &Histogram::snapshot, "Writes the table as it is now, while counting goes on.");
    }

    static void plan(const Settings& settings, Planner& planner) {
        const Stream input = planner.merged();
        check_layout(settings.layout, input, planner);
        check_shape(settings, planner);
        if (settings.channels_per_source) {
            planner.forbid_replicas(R"(each would give its own sources the first "channels_per_source")");
            if (input.sources().empty()) {
                planner.refuse("channels_per_source",
                               R"(needs to know the sources for "channels_per_source". Give its reader "sources")");
            }
        }
        const TableShape shape = settings.shape();
        planner.set_output(
            {.content = Content::histograms,
             .clock_hz = input.clock_hz,
             .max_payload = largest_piece(cells_in_piece),
             .details = Value::object({{"channels", shape.channels},
                                       {"classes", shape.classes},
                                       {"bins", shape.bins},
                                       {"range", Value::list({settings.layout.low, settings.layout.high})},
                                       {"label", settings.layout.label}})});
        planner.set_workers(settings.workers);
        planner.reserve_plot_points(Overview::points_for(shape));
        planner.set_findings(
            Value::object({{"inline", planner.inputs().front().in_line_workers > 0},
                           {"memory", Value::object({{"plain", sizeof(std::uint32_t) * shape.cells()}})}}));
    }

    Histogram(const Settings& settings, Context& context)
        : PacketProcessor{context, Dealing::evenly},
          context_{context},
          is_in_line_{context.findings().at("inline").as_bool()},
          period_{settings.snapshot_period},
          table_{context.resource<Resource>()},
          tally_{table_, settings.layout, workers(), {sources_of(context), settings.channels_per_source.value_or(0)}},
          undelivered_(workers()),
          writer_{table_, tally_, context},
          snapshot_time_{is_in_line_ ? in_line_snapshot_share : snapshot_share},
          plot_sweep_{table_, tally_},
          overview_{table_.shape(), settings.layout, context},
          entries_{context.counter("entries")},
          out_of_range_{context.counter("out_of_range", Effect::none, "entries were outside the table")},
          saturated_{context.counter("saturated", Effect::none, "entries found their count at 2^32 - 1 already")},
          malformed_{context.loss_counter("malformed", "packets did not fit the layout, and were not counted")},
          duplicates_{context.counter("duplicates")},
          snapshots_{context.counter("snapshots")},
          skipped_{context.counter("snapshots_skipped")} {
        table_.clear();
        context.log().info("binning {} SIMD", tally_.binner().uses_vectors() ? "with" : "without");
    }

    void process(std::size_t worker, std::span<const Packet> packets) override {
        undelivered_[worker] = tally_.count(worker, packets);
    }

    void deliver(std::size_t worker, Output& /*output*/) override {
        const Tally::Accounts& accounts = undelivered_[worker];
        entries_ += accounts.entries;
        out_of_range_ += accounts.out_of_range;
        malformed_ += accounts.malformed;
        duplicates_ += accounts.duplicates;
    }

    // Neither is passed on: behind a slow recorder they would fill the ring, and stall the input.
    void advance(Ticks watermark, Output& /*output*/) override {
        // A source that will never send says so with a time just short of the end.
        time_ = watermark < end_of_time - 1 ? watermark : time_;
    }
    void mark(const Packet& /*marker*/, Output& /*output*/) override {}

    Progress tick(Output& /*output*/) override {
        saturated_.set(table_.saturated());
        const auto snapshot_wait = tend_snapshots();
        const auto plot_wait = tend_plots();
        const auto wait =
            snapshot_wait && plot_wait ? std::min(snapshot_wait, plot_wait) : std::max(snapshot_wait, plot_wait);
        return wait == Duration{} ? Progress::busy() : Progress::idle(wait);
    }

    void finish(Output& /*output*/) override {
        skipped_ += (writer_.is_under_way() ? 1 : 0) + (is_asked_ ? 1 : 0);
        overview_.forget();
        for (writer_.begin(time_, true); writer_.is_under_way();) {
            overview_.add(writer_.write_next());
        }
        overview_.show();
        saturated_.set(table_.saturated());
    }

private:
    static void check_layout(const EntryLayout& layout, const Stream& input, const Planner& planner) {
        if (layout.is_for_hits != (input.content == Content::hits)) {
            planner.refuse("layout", R"(has a "layout" for {}, but its input gives {})",
                           layout.is_for_hits ? "hits" : "packets",
                           layout.is_for_hits ? "packets" : R"(hits. Use "hits", or name their fields)");
        }
        for (const auto& group : input.groups) {
            if (const auto size = group.format.fixed_size; size && !layout.is_for_hits && !layout.entries_in(*size)) {
                planner.refuse("layout", R"(has a "layout" whose entries do not fit its input's packets of {} bytes)",
                               *size);
            }
        }
    }

    static void check_shape(const Settings& settings, const Planner& planner) {
        if (!settings.classes && limit_of(settings.layout.category).value_or(max_cells) > most_classes_unasked) {
            planner.refuse("layout", R"(needs "classes", as its "layout" can tell more than {} apart)",
                           most_classes_unasked);
        }
        const auto [channels, classes, bins] = settings.shape();
        if (const double cells = 1.0 * channels * classes * bins; cells > max_cells) {
            planner.refuse("bins",
                           R"(would have a table of {:.0f} GiB, and one must be below 16 GiB. Lower "channels", )"
                           R"("classes" or "bins")",
                           4 * cells / 0x1p30);
        }
    }

    static std::vector<SourceId> sources_of(Context& context) {
        std::set<SourceId> sources;
        for (const auto& input : context.inputs()) {
            std::ranges::copy(input.sources(), std::inserter(sources, sources.end()));
        }
        return {sources.begin(), sources.end()};
    }

    std::string snapshot(const NoArguments& /*arguments*/) {
        const Workers::Turn turn{context_};
        is_asked_ = true;
        return fmt::format("snapshot {} begins {}", writer_.next_number(),
                           writer_.is_under_way() ? "when the one under way is written" : "now");
    }

    /// These two do a slice of their work if it is due, and return how long until the next, if there is one.
    std::optional<Duration> tend_snapshots() {
        const Duration now = context_.elapsed();
        if (period_ && now / *period_ > periods_) {
            const bool can_begin = !writer_.is_under_way();
            skipped_ += static_cast<std::uint64_t>(now / *period_ - periods_ - (can_begin ? 1 : 0));
            periods_ = now / *period_;
            is_asked_ = is_asked_ || can_begin;
        }
        if (!writer_.is_under_way() && std::exchange(is_asked_, false)) {
            writer_.begin(time_, false);
        }
        if (!writer_.is_under_way()) {
            return period_ && !context_.paused() ? std::optional{*period_ - now % *period_} : std::nullopt;
        }
        if (!writer_.has_room()) {
            return wait_for_room;
        }
        const bool has_time = !is_in_line_ && std::ranges::all_of(context_.inputs(), &Input::is_drained);
        if (has_time || snapshot_time_.rest() == Duration{}) {
            snapshot_time_.work([this] {
                writer_.write_next();
                return writer_.is_under_way() && writer_.has_room();
            });
            snapshots_ += writer_.is_under_way() ? 0 : 1;
        }
        return has_time ? Duration{} : snapshot_time_.rest();
    }

    std::optional<Duration> tend_plots() {
        if (!plot_sweep_.is_under_way()) {
            if (entries_plotted_ == entries_.value()) {
                return std::nullopt;
            }
            const auto now = Clock::now();
            if (now < plots_due_) {
                return plots_due_ - now;
            }
            plots_due_ = now + plot_period;
            entries_plotted_ = entries_.value();
            plot_sweep_.begin();
        }
        if (plot_time_.rest() == Duration{}) {
            plot_time_.work([this] {
                overview_.add(plot_sweep_.next());
                return plot_sweep_.is_under_way();
            });
            if (!plot_sweep_.is_under_way()) {
                overview_.show();
            }
        }
        return plot_time_.rest();
    }

    Context& context_;
    bool is_in_line_;
    std::optional<Duration> period_;
    CountTable& table_;
    Tally tally_;
    std::vector<Tally::Accounts> undelivered_;  ///< By worker.
    Ticks time_ = 0;

    SnapshotWriter writer_;
    TimeShare snapshot_time_;
    std::int64_t periods_ = 0;
    bool is_asked_ = false;

    Sweep plot_sweep_;
    Overview overview_;
    TimeShare plot_time_{plot_share};
    Clock::time_point plots_due_;
    std::uint64_t entries_plotted_ = 0;

    Counter entries_;
    Counter out_of_range_;
    Counter saturated_;
    Counter malformed_;
    Counter duplicates_;
    Counter snapshots_;
    Counter skipped_;
};

}  // namespace
}  // namespace daqling::histogram

DAQLING_MODULE(daqling::histogram::Histogram, "histogram")
