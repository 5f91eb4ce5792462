#include <algorithm>
#include <cmath>

#include "daqling_core/module/module.hpp"
#include "modules/counter_packets/counter_packet.hpp"
#include "modules/wibeth_frames/synthesizer.hpp"

namespace daqling {
namespace {

/// Makes up the packets of some sources, a row at a time: one packet of each.
class Emulator : public Source {
public:
    struct Settings {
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
    };

    static void describe(Description<Settings>& module) {
        module.summary("Makes up detector data: noise and cosmic tracks, or packets for link tests.");
        module.setting("format", &Settings::format, R"("wibeth" or "counter".)").or_word("counter");
        module.setting("sources", &Settings::sources, "The ids to make. A count n means 0 to n-1.");
        module.setting("source_offset", &Settings::source_offset, "Added to every id.");
        module.setting("count", &Settings::count, "Packets per source. Without it, there is no end.");
        module.setting("rate", &Settings::rate,
                       R"(Per source, or "max". Without it: real time for wibeth, and 10 kHz for counter.)");
        module.setting("size", &Settings::size, "Of a counter packet. Without it, 1024 bytes.")
            .at_least(sizeof(CounterHeader))
            .at_most(max_payload_bytes);
        module.setting("seed", &Settings::seed, "For wibeth: the same seed gives the same frames, at any rate.");
        module.setting("start", &Settings::start, "The first timestamp.").at_most(0x1p62);
        module.setting("noise", &Settings::noise, "For wibeth: the RMS noise, in ADC counts.")
            .at_least(0)
            .at_most(4096);
        module.setting("tracks", &Settings::tracks, "For wibeth: cosmic tracks per second of data time.");
    }

    static void plan(const Settings& settings, Planner& planner) {
        const Shape shape{settings};
        if (shape.format != read_format("wibeth") && shape.format != read_format("counter")) {
            planner.refuse("format", R"(can only make the formats "wibeth" and "counter")");
        }
        if (shape.is_wibeth && settings.size && settings.size->bytes != wibeth::frame_bytes) {
            planner.refuse("size", R"(cannot change the "size" of wibeth frames, which is {})", wibeth::frame_bytes);
        }
        if (settings.tracks.of_bytes || settings.tracks.per_second > 1e5) {
            planner.refuse("tracks", R"(needs "tracks" to be a frequency of up to 100 kHz)");
        }
        Stream stream{.clock_hz = shape.format.clock_hz,
                      .groups = {{shape.format, checked_ids(settings, shape.is_wibeth, planner)}},
                      .max_payload = shape.bytes};
        stream.volume.bytes_per_tick =
            static_cast<double>(settings.sources.ids.size() * record_stride(shape.bytes)) / shape.period;
        planner.set_output(std::move(stream));
        if (settings.count) {
            planner.set_finite();
        }
    }

    Emulator(const Settings& settings, Context& context)
        : context_{context},
          shape_{settings},
          count_{settings.count.value_or(std::numeric_limits<std::uint64_t>::max())},
          start_{settings.start.ticks(shape_.format.clock_hz)},
          ids_{context.output().stream().sources()},
          rows_per_step_{
              std::max<std::uint64_t>(1, bytes_between_watermarks / (ids_.size() * record_stride(shape_.bytes)))} {
        // It neither drops nor meets bad packets, but a report has these counters for every source.
        context.counter("malformed");
        context.counter("dropped");
        for (const auto id : ids_) {
            accounts_.push_back(context.add_source(id));
        }
        if (shape_.is_wibeth) {
            synthesizer_.emplace(
                wibeth::Synthesizer::Settings{settings.seed, ids_.size(), settings.noise, settings.tracks.per_second});
        }
    }

    Progress generate(Output& output) override {
        const std::uint64_t due = rows_due();
        for (const auto end = std::min(due, row_ + rows_per_step_); row_ < end; ++row_) {
            write_row(output);
        }
        output.watermark(end_of_data());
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
        const double wait = static_cast<double>(row_) / shape_.rate - to_seconds(context_.elapsed());
        return Progress::idle(from_seconds(std::clamp(wait, 1e-3, 1.0)));
    }

    void finish(Output& output) override {
        for (const auto id : ids_) {
            output.absence(id, end_of_data(), Absence::ended);
        }
    }

private:
    /// What follows from the settings, for the plan and the run alike.
    struct Shape {
        explicit Shape(const Settings& settings)
            : format{settings.format ? *settings.format : read_format("counter")},
              is_wibeth{format.name == "wibeth"},
              bytes{static_cast<std::uint32_t>(is_wibeth ? wibeth::frame_bytes
                                                         : settings.size.value_or(Size{1024}).bytes)},
              rate{settings.rate.value_or(Rate{is_wibeth ? wibeth::clock_hz / wibeth::ticks_per_frame : 1e4})
                       .records_per_second(bytes)} {
            if (is_wibeth) {
                period = wibeth::ticks_per_frame;
            } else if (std::isfinite(rate) && rate > 0) {
                period = std::clamp(format.clock_hz / rate, 1.0, 1e15);
            }
        }

        PacketFormat format;
        bool is_wibeth;
        std::uint32_t bytes;
        double rate;           ///< Rows per second of wall time.
        double period = 1000;  ///< Ticks from one row to the next.
    };

    static std::vector<SourceId> checked_ids(const Settings& settings, bool is_wibeth, const Planner& planner) {
        std::vector<SourceId> ids = settings.sources.ids;
        if (ids.empty()) {
            planner.refuse("sources", "needs at least one source");
        }
        for (auto& id : ids) {
            if (__builtin_add_overflow(id, settings.source_offset, &id)) {
                planner.refuse("source_offset", R"(has a "source_offset" that takes an id past 32 bits)");
            }
            if (is_wibeth && !wibeth::is_source_id(id)) {
                planner.refuse("sources",
                               "cannot make wibeth frames for source {}: an id is crate * 100000 + slot * 1000 + "
                               "stream, with a slot below 16 and a stream below 256",
                               id);
            }
        }
        return ids;
    }

    [[nodiscard]] std::uint64_t rows_due() const {
        if (std::isinf(shape_.rate)) {
            return count_;
        }
        const double rows = shape_.rate == 0 ? 0 : std::min(to_seconds(context_.elapsed()) * shape_.rate + 1, 0x1p63);
        return std::min(count_, static_cast<std::uint64_t>(rows));
    }

    [[nodiscard]] Ticks time_of(std::uint64_t row) const {
        return start_ + static_cast<Ticks>(static_cast<long double>(row) * shape_.period);
    }

    /// Not the time of the next row: a stop may come before that row does.
    [[nodiscard]] Ticks end_of_data() const {
        return row_ == 0 ? start_ : Header{.span = shape_.format.span, .timestamp = time_of(row_ - 1)}.end();
    }

    void write_row(Output& output) {
        Header header{.size = shape_.bytes, .span = shape_.format.span, .sequence = row_, .timestamp = time_of(row_)};
        for (std::size_t index = 0; index < ids_.size(); ++index) {
            header.source = ids_[index];
            const auto packet = output.reserve(shape_.bytes);
            if (synthesizer_) {
                const auto frame = packet.first<wibeth::frame_bytes>();
                wibeth::set_header(frame, header.source, row_, header.timestamp);
                synthesizer_->fill(frame, index, row_);
            } else {
                write_counter_packet(packet, header.source, row_, header.timestamp);
            }
            output.commit(header);
            ++accounts_[index].received;
        }
    }

    Context& context_;
    Shape shape_;
    std::uint64_t count_;
    Ticks start_;
    std::vector<SourceId> ids_;
    std::uint64_t rows_per_step_;
    std::vector<SourceCounters> accounts_;
    std::optional<wibeth::Synthesizer> synthesizer_;
    std::uint64_t row_ = 0;
};

}  // namespace
}  // namespace daqling

DAQLING_MODULE(daqling::Emulator, "emulator")
