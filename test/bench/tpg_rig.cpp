#include "test/bench/tpg_rig.hpp"

#include <tuple>

#include "daqling_core/platform/thread.hpp"
#include "modules/hit_finder/reference_hit_finder.hpp"
#include "modules/wib_frames/synthesizer.hpp"

namespace daqling::bench {
namespace {

constexpr std::size_t reference_rows = 16;
constexpr std::uint32_t pulse_height = 150;

}  // namespace

FrameRing::FrameRing(const wib::Layout& layout, std::size_t rows, double pulses_per_second)
    : layout_{layout}, rows_{rows}, ring_{Ring::create({}, rows * row_bytes(), 1)}, writer_{ring_} {
    ring_->prefault();
    wib::Synthesizer synthesizer{{.sources = plane_streams, .layout = layout}};
    for (std::size_t index = 0; index < rows * plane_streams; ++index) {
        const std::size_t row = index / plane_streams;
        synthesizer.fill(at(index), index % plane_streams, row);
        layout.set_headers(at(index), static_cast<SourceId>(index % plane_streams), row, row * layout.ticks);
    }
    add_pulses(pulses_per_second);
}

std::size_t FrameRing::row_bytes() const { return plane_streams * record_stride(layout_.bytes) + record_stride(0); }

wib::MutableFrame FrameRing::at(std::size_t index) const {
    const Position record = index / plane_streams * row_bytes() + index % plane_streams * record_stride(layout_.bytes);
    return {ring_->at(record) + sizeof(Header), layout_.bytes};
}

void FrameRing::add_pulses(double per_second) const {
    // Gaps are at random, but long enough for each pulse to be a hit of its own.
    constexpr double least_gap = 18;
    constexpr std::int64_t reach = 7;
    std::mt19937_64 random{1};  // Every run measures the same frames.
    std::exponential_distribution<double> gap{1 / (wib::clock_hz / wib::ticks_per_sample / per_second - least_gap)};
    const auto samples = static_cast<std::int64_t>(layout_.samples);
    for (std::size_t stream = 0; stream < plane_streams; ++stream) {
        std::vector<double> peaks(layout_.channels);
        std::ranges::generate(peaks, [&] { return reach + gap(random); });
        for (std::int64_t end = samples; end + reach < static_cast<std::int64_t>(rows_) * samples; end += samples) {
            for (std::size_t channel = 0; channel < peaks.size(); ++channel) {
                while (peaks[channel] < static_cast<double>(end)) {
                    const auto sample = static_cast<std::int64_t>(peaks[channel]);
                    peaks[channel] += least_gap + gap(random);
                    for (auto row = (sample - reach) / samples; row <= (sample + reach) / samples; ++row) {
                        wib::add_pulse(layout_, at(static_cast<std::size_t>(row) * plane_streams + stream), channel,
                                       sample - row * samples, pulse_height);
                    }
                }
            }
        }
    }
}

void FrameRing::publish_a_turn() {
    for (const auto end = next_row_ + rows_; next_row_ < end; ++next_row_) {
        Header header{.size = static_cast<std::uint32_t>(layout_.bytes),
                      .span = static_cast<std::uint32_t>(layout_.ticks),
                      .sequence = next_row_,
                      .timestamp = next_row_ * layout_.ticks};
        for (; header.source < plane_streams; ++header.source) {
            writer_.commit(header);
        }
        writer_.commit({.kind = Kind::watermark, .timestamp = header.end()});
    }
    writer_.publish();
}

TpgRig::TpgRig(FrameRing& frames, const std::string& filter, std::uint32_t workers)
    : frames_{frames},
      spec_{.name = "tpg", .type = "tpg"},
      output_{Ring::create({}, 2U << 20U, 1)},
      writer_{output_},
      reader_{output_, run_.number, 0} {
    if (filter != "none") {
        settings_.filter = filter == "running_sum" ? HitFilter::running_sum : HitFilter::abs_running_sum;
    }
    const PacketFormat format = read_format(std::string{frames.layout().name});
    spec_.inputs.push_back({.from = "frames",
                            .stream = {.clock_hz = format.clock_hz,
                                       .groups = {{format, SourceList::read(std::uint64_t{plane_streams}).ids}}},
                            .cursor = 0});
    const ModuleType& type = registry_.at("tpg");
    const Value given = Value::object({{"threshold", bench_threshold}, {"filter", filter}, {"workers", workers}});
    Diagnostics diagnostics;
    const std::any settings = type.read_settings(given, spec_.name, diagnostics);
    diagnostics.throw_if_any();
    Planner planner{spec_, given};
    type.plan(settings, planner);
    status_ = Status::create({}, spec_);
    driver_ = std::make_unique<Context::Driver>(spec_, run_, *status_, log_);
    Context::Driver& driver = *driver_;
    driver.connect_input(frames.ring(), nullptr);
    driver.connect_output(writer_, [this](std::size_t /*bytes*/) { drain(); });
    module_ = type.create(settings, driver.context());

    early_hits_.emplace();
    measure();
    auto found = std::exchange(early_hits_, std::nullopt).value_or(std::vector<Hit>{});
    auto expected = reference_hits();
    for (auto* hits : {&found, &expected}) {
        std::ranges::sort(*hits, {},
                          [](const Hit& hit) { return std::tuple{hit.time_start, hit.source, hit.channel}; });
    }
    if (found.empty() || found != expected) {
        throw Error{"the hit finder disagrees with its reference"};
    }
}

double TpgRig::measure(bool by_wall_clock) {
    Context::Driver& driver = *driver_;
    frames_.publish_a_turn();
    first_ = Record::at(frames_.ring()->at(0));
    hits_ = 0;
    const auto now = [&] { return by_wall_clock ? Clock::now().time_since_epoch() : cpu_time_of_this_thread(); };
    const Duration start = now();
    do {
        driver.begin_step();
        module_->step(driver.context());
        driver.end_step();
        drain();
    } while (!driver.context().inputs().front().is_drained());
    return frames_.gigabits(frames_.rows()) / to_seconds(now() - start);
}

void TpgRig::drain() {
    reader_.poll();
    while (const Record* record = reader_.peek()) {
        const auto hits = record->kind == Kind::hits ? record->items<Hit>() : std::span<const Hit>{};
        hits_ += hits.size();
        if (early_hits_ && record->sequence < first_.sequence + reference_rows) {
            for (const Hit& hit : hits) {
                early_hits_->emplace_back(hit).time_start -= first_.timestamp;
            }
        }
        reader_.pop(*record);
    }
    reader_.release(reader_.position());
}

std::vector<Hit> TpgRig::reference_hits() const {
    const wib::Layout& layout = frames_.layout();
    std::vector<ChannelSettings> channels;
    channels.reserve(layout.channels);
    for (std::uint32_t number = 0; number < layout.channels; ++number) {
        channels.push_back({number, bench_threshold});
    }
    std::vector<Hit> hits;
    for (SourceId source = 0; source < plane_streams; ++source) {
        ReferenceHitFinder finder{settings_, layout, channels, source};
        for (std::size_t row = 0; row < reference_rows; ++row) {
            finder.process(frames_.at(row * plane_streams + source), row * layout.ticks, hits);
        }
    }
    return hits;
}

double TpgRig::measure_reference() const {
    const Duration start = cpu_time_of_this_thread();
    if (reference_hits().empty()) {
        throw Error{"the reference finds no hit"};
    }
    return frames_.gigabits(reference_rows) / to_seconds(cpu_time_of_this_thread() - start);
}

}  // namespace daqling::bench
