#include <algorithm>
#include <cmath>
#include <memory>

#include "daqling_core/module/module.hpp"
#include "daqling_core/ring/prefetch.hpp"
#include "modules/counter_packets/counter_packet.hpp"
#include "modules/emulator/faulty_source.hpp"
#include "modules/emulator/spills.hpp"
#include "modules/emulator/tristan_settings.hpp"
#include "modules/wib_frames/synthesizer.hpp"

namespace daqling {
namespace {

/// Makes up the packets of some sources, a row at a time: one packet of each.
class Emulator : public Source {
public:
    struct Settings : TristanSettings, SpillSettings {
        std::optional<PacketFormat> format;
        SourceList sources{{0}};
        SourceId source_offset = 0;
        std::optional<std::uint64_t> count;
        std::optional<Rate> rate;
        std::optional<Size> size;
        std::uint64_t seed = 1;
        DataSpan start;
        double noise = 4;
        Rate tracks{10};
        std::optional<Faults> faults;
    };

    static void describe(Description<Settings>& module) {
        module.summary("Makes up detector data: noise and cosmic tracks, a beta spectrum, or packets for link tests.");
        module
            .setting("format", &Settings::format,
                     R"("counter", "tristan", "wibeth", "wib2", "wibeth_unpacked" or "wib2_unpacked".)")
            .or_word("counter");
        module.setting("sources", &Settings::sources, "The ids to make. A count n means 0 to n-1.");
        module.setting("source_offset", &Settings::source_offset, "Added to every id.");
        module.setting("count", &Settings::count, "Packets per source. Without it, there is no end.");
        module.setting("rate", &Settings::rate,
                       R"(Per source, or "max". Without it: real time for a detector, and 10 kHz for counter.)");
        module.setting("size", &Settings::size, "Of a counter packet. Without it, 1024 bytes.")
            .at_least(sizeof(CounterHeader))
            .at_most(max_payload_bytes);
        module.setting("seed", &Settings::seed, "The same seed gives the same frames and faults, at any rate.");
        module.setting("start", &Settings::start, "The first timestamp.").at_most(0x1p62);
        module.setting("noise", &Settings::noise, "For waveforms: the RMS noise, in ADC counts.")
            .at_least(0)
            .at_most(4096);
        module.setting("tracks", &Settings::tracks, "For WIB formats: cosmic tracks per second of data time.");
        TristanSettings::describe(module);
        SpillSettings::describe(module);
        module.setting(
            "faults", &Settings::faults,
            R"(Such as {"drop": 0.01, "reset": [5000]}. Each of "drop", "duplicate", "reorder", "truncate", )"
            R"("silence" and "reset" is a probability per packet or a list of sequence numbers. A silence )"
            R"(lasts "silence_length" packets (100). With "sources", only those ids have faults.)");
    }

    static void plan(const Settings& settings, Planner& planner) {
        const Shape shape{settings};
        settings.check_tristan(shape.format, settings.size, settings.sources, settings.source_offset, planner);
        settings.check_spills(shape.format, planner);
        if (!is_tristan(shape.format) &&
            shape.format != read_format(shape.wib != nullptr ? shape.format.name : "counter")) {
            planner.refuse("format", R"(can only make the formats "counter", "tristan", "wibeth", "wib2", )"
                                     R"("wibeth_unpacked" and "wib2_unpacked")");
        }
        if (shape.wib != nullptr && settings.size && settings.size->bytes != shape.bytes) {
            planner.refuse("size", R"(cannot change the "size" of {} frames, which is {})", shape.format.name,
                           shape.bytes);
        }
        if (settings.tracks.of_bytes || settings.tracks.per_second > 1e5) {
            planner.refuse("tracks", R"(needs "tracks" to be a frequency of up to 100 kHz)");
        }
        Stream stream{.clock_hz = shape.format.clock_hz,
                      .groups = {{shape.format, checked_ids(settings, shape.wib, planner)}},
                      .max_payload = shape.bytes};
        stream.volume.bytes_per_tick =
            static_cast<double>(settings.sources.ids.size() * record_stride(shape.bytes)) / shape.period;
        if (settings.faults) {
            plan_faults(*settings.faults, settings.sources, shape, stream, planner);
        }
        planner.set_output(std::move(stream));
        if (settings.count || settings.spills) {
            planner.set_finite();
        }
    }

    Emulator(const Settings& settings, Context& context)
        : context_{context},
          shape_{settings},
          whole_period_{shape_.period == std::floor(shape_.period) ? static_cast<Ticks>(shape_.period) : 0},
          spills_{settings, shape_.format.clock_hz, shape_.period},
          count_{std::min(settings.count.value_or(spills_.count()), spills_.count())},
          start_{settings.start.ticks(shape_.format.clock_hz)},
          ids_{context.output().stream().sources()},
          rows_per_step_{
              std::max<std::uint64_t>(1, bytes_between_watermarks / (ids_.size() * record_stride(shape_.bytes)))},
          faults_{settings.faults.value_or(Faults{})},
          faulty_(ids_.size()) {
        context.loss_counter("malformed", "malformed: cut short, or with a counter that fits no neighbour");
        context.counter("dropped");  // It never drops, but a report has this counter for every source.
        if (const Ticks gap = settings.spill_gap.ticks(shape_.format.clock_hz); gap > 0) {
            context.counter("max_quiet_seconds").set(gap / static_cast<Ticks>(shape_.format.clock_hz) + 1);
        }
        for (std::size_t index = 0; index < ids_.size(); ++index) {
            const SourceId id = ids_[index];
            accounts_.push_back(context.add_source(id));
            if (faults_.fall_on(id - settings.source_offset)) {
                FaultCounters& counters = fault_counters_ ? *fault_counters_ : fault_counters_.emplace(context);
                const FaultSchedule schedule{faults_, shape_.format, {settings.seed, id, count_, shape_.bytes}};
                faulty_[index] =
                    std::make_unique<FaultySource>(id, shape_.format, schedule, accounts_.back(), counters, context);
                has_faults_ = true;
            }
        }
        // After a restart it goes on at its row. Faults depend on all that came before, so those are played again.
        row_ = has_faults_ ? 0 : context.output().records() / ids_.size();
        context.rewind(row_ * ids_.size());
        for (auto& account : accounts_) {
            account.received.set(row_);
        }
        if (shape_.wib != nullptr) {
            const bool outgrows_cache =
                context.output().ring_bytes() > (16U << 20U) && context.output().in_line().empty();
            synthesizer_.emplace(wib::Synthesizer::Settings{settings.seed, ids_.size(), settings.noise,
                                                            settings.tracks.per_second, *shape_.wib, outgrows_cache});
        }
        if (is_tristan(shape_.format)) {
            tiles_.emplace(settings.for_synthesizer(shape_.format, settings.seed, settings.noise));
        }
    }

    Progress generate(Output& output) override {
        const std::uint64_t due = rows_due();
        const std::uint64_t end = std::min(due, row_ + rows_per_step_);
        if (!has_faults_ && !synthesizer_ && !tiles_) {
            write_counter_rows(output, end);
        }
        for (; row_ < end; ++row_) {
            write_row(output);
        }
        output.watermark(end_of(saturating_subtract(row_, has_faults_ ? FaultySource::rows_of_lag : 0)));
        if (row_ == count_) {
            return Progress::done();
        }
        if (row_ < due) {
            return Progress::busy();
        }
        if (shape_.rate == 0) {
            output.watermark(end_of_time - 1);  // Nothing will ever come, so nobody has to wait for it.
            return Progress::idle();
        }
        // Waking the whole chain for each row would cost more than making it, so fast rows go out by the millisecond.
        const double wait = static_cast<double>(spills_.slot_of(row_)) / shape_.rate - to_seconds(context_.elapsed());
        return Progress::idle(from_seconds(std::clamp(wait, 1e-3, 1.0)));
    }

    void finish(Output& output) override {
        if (has_faults_ && row_ > 0) {
            write_clean_rows(output);
        }
        for (std::size_t index = 0; index < ids_.size(); ++index) {
            if (faulty_[index]) {
                faulty_[index]->finish();
            } else {
                output.absence(ids_[index], end_of(row_), Absence::ended);
            }
        }
        output.watermark(end_of(row_));
    }

private:
    /// What follows from the settings, for the plan and the run alike.
    struct Shape {
        explicit Shape(const Settings& settings)
            : format{settings.format ? *settings.format : read_format("counter")},
              wib{wib::layout_called(format.name)},
              bytes{static_cast<std::uint32_t>(wib != nullptr ? wib->bytes : settings.size.value_or(Size{1024}).bytes)},
              rate{settings.rate.value_or(Rate{wib != nullptr ? wib::clock_hz / static_cast<double>(wib->ticks) : 1e4})
                       .records_per_second(bytes)} {
            if (wib != nullptr) {
                period = static_cast<double>(wib->ticks);
            } else if (is_tristan(format)) {
                bytes = tristan::packet_bytes;
                period = tristan::nanoseconds_per_packet;
                rate = settings.rate.value_or(Rate{format.clock_hz / period}).records_per_second(bytes);
            } else if (std::isfinite(rate) && rate > 0) {
                period = std::clamp(format.clock_hz / rate, 1.0, 1e15);
            }
        }

        PacketFormat format;
        const wib::Layout* wib;
        std::uint32_t bytes;
        double rate;           ///< Rows per second of wall time.
        double period = 1000;  ///< Ticks from one row to the next.
    };

    static std::vector<SourceId> checked_ids(const Settings& settings, const wib::Layout* wib, const Planner& planner) {
        std::vector<SourceId> ids = settings.sources.ids;
        if (ids.empty()) {
            planner.refuse("sources", "needs at least one source");
        }
        for (auto& id : ids) {
            if (__builtin_add_overflow(id, settings.source_offset, &id)) {
                planner.refuse("source_offset", R"(has a "source_offset" that takes an id past 32 bits)");
            }
            if (wib != nullptr && !wib->can_hold(id)) {
                planner.refuse("sources",
                               "cannot make {} frames for source {}: an id is crate * 100000 + slot * 1000 + "
                               "stream, with a slot below {} and a stream below {}",
                               wib->name, id, wib->slots(), wib->streams());
            }
        }
        return ids;
    }

    static void plan_faults(const Faults& faults, const SourceList& made, const Shape& shape, Stream& stream,
                            const Planner& planner) {
        for (const auto id : faults.sources ? faults.sources->ids : made.ids) {
            if (!std::ranges::binary_search(made.ids, id)) {
                planner.refuse("faults", R"(has "faults" for source {}, which is not in its "sources")", id);
            }
        }
        stream.delay = static_cast<Ticks>(std::ceil(shape.period)) * FaultySource::rows_of_lag;
        if (faults.rule(Fault::duplicate).is_set()) {
            stream.volume.bytes_per_tick *= 2;
            stream.volume.extra_bytes += 2 * bytes_between_watermarks;
        }
    }

    [[nodiscard]] std::uint64_t rows_due() const {
        if (std::isinf(shape_.rate)) {
            return count_;
        }
        const double rows = shape_.rate == 0 ? 0 : std::min(to_seconds(context_.elapsed()) * shape_.rate + 1, 0x1p63);
        return std::min(count_, spills_.rows_before(static_cast<std::uint64_t>(rows)));
    }

    [[nodiscard]] Ticks time_of(std::uint64_t row) const {
        const std::uint64_t slot = spills_.slot_of(row);
        if (whole_period_ != 0) {
            return start_ + slot * whole_period_;  // The same, and several times as fast.
        }
        return start_ + static_cast<Ticks>(static_cast<long double>(slot) * shape_.period);
    }

    /// Not the time of the next row: a stop may come before that row does.
    [[nodiscard]] Ticks end_of(std::uint64_t rows) const {
        return rows == 0 ? start_ : Header{.span = shape_.format.span, .timestamp = time_of(rows - 1)}.end();
    }

    void write_row(Output& output) {
        Header header{.size = shape_.bytes, .span = shape_.format.span, .sequence = row_, .timestamp = time_of(row_)};
        for (std::size_t index = 0; index < ids_.size(); ++index) {
            header.source = ids_[index];
            if (faulty_[index]) {
                write_with_faults(index, header);
            } else {
                const auto packet = output.reserve(shape_.bytes);
                prefetch_ahead<true>(packet.data(), packet.size());
                fill(packet, index, row_, header.timestamp);
                output.commit(header);
                ++accounts_[index].received;
            }
        }
    }

    /// What `write_row` would write. These packets cost so little that its choices would add half to their time.
    [[gnu::flatten]] void write_counter_rows(Output& output, std::uint64_t end) {
        const std::uint32_t bytes = shape_.bytes;
        for (; row_ < end; ++row_) {
            const std::uint64_t row = row_;
            const Ticks time = time_of(row);
            for (std::size_t index = 0; index < ids_.size(); ++index) {
                const SourceId id = ids_[index];
                const auto packet = output.reserve(bytes);
                prefetch_ahead<true>(packet.data(), bytes);
                write_counter_packet(packet, id, row, time);
                output.commit(
                    {.size = bytes, .source = id, .span = shape_.format.span, .sequence = row, .timestamp = time});
                ++accounts_[index].received;
            }
        }
    }

    void write_with_faults(std::size_t index, Header header) {
        const auto make = [&](auto packet, std::uint64_t counter) { fill(packet, index, counter, header.timestamp); };
        faulty_[index]->write(header, std::cref(make));
    }

    void fill(std::span<std::byte> packet, std::size_t index, std::uint64_t counter, Ticks time) {
        if (synthesizer_) {
            synthesizer_->fill(packet, index, row_);
            shape_.wib->set_headers(packet, ids_[index], counter, time);
        } else if (tiles_) {
            tiles_->fill(packet, ids_[index], row_, counter, time);
        } else {
            write_counter_packet(packet, ids_[index], counter, time);
        }
    }

    /// A reader sees a fault only by the packets that follow it.
    void write_clean_rows(Output& output) {
        for (const auto& source : faulty_) {
            if (source) {
                source->calm();
            }
        }
        for (const auto end = std::min(count_, row_ + FaultSchedule::margin); row_ < end; ++row_) {
            write_row(output);
            output.watermark(end_of(saturating_subtract(row_ + 1, FaultySource::rows_of_lag)));
        }
    }

    Context& context_;
    Shape shape_;
    Ticks whole_period_;  ///< 0 if it has a fraction.
    Spills spills_;
    std::uint64_t count_;
    Ticks start_;
    std::vector<SourceId> ids_;
    std::uint64_t rows_per_step_;
    Faults faults_;
    std::optional<FaultCounters> fault_counters_;
    std::vector<std::unique_ptr<FaultySource>> faulty_;  ///< Null for a source without faults.
    bool has_faults_ = false;
    std::vector<SourceCounters> accounts_;
    std::optional<wib::Synthesizer> synthesizer_;
    std::optional<tristan::TileSynthesizer> tiles_;
    std::uint64_t row_ = 0;
};

}  // namespace
}  // namespace daqling

DAQLING_MODULE(daqling::Emulator, "emulator")
