// Hit finding over the 40 streams of an anode plane, from more memory than a cache holds.

#include "daqling_core/platform/thread.hpp"
#include "modules/hit_finder/block_kernels.hpp"
#include "test/bench/contest.hpp"
#include "test/bench/tpg_peer.hpp"

namespace daqling::bench {
namespace {

constexpr double quiet_rate = 100;

/// A single round is only a check that it works.
std::size_t rows_for(const Options& options) { return options.rounds > 1 ? 1024 : 128; }

double copy_frames(const FrameRing& frames, const Mapping& destination) {
    const Duration start = cpu_time_of_this_thread();
    std::memcpy(destination.data(), frames.ring()->at(0), destination.bytes().size());
    return frames.gigabits(frames.rows()) / to_seconds(cpu_time_of_this_thread() - start);
}

void contest_filters(double pulse_rate, const Options& options) {
    FrameRing frames{wib::wibeth, rows_for(options), pulse_rate};
    const auto peer = options.tpg_peer.empty() ? nullptr : std::make_unique<TpgPeer>(options.tpg_peer, frames);
    const Mapping destination{frames.ring()->capacity()};
    destination.use_huge_pages();
    destination.prefault(destination.bytes().size());
    const bool is_quiet = pulse_rate == quiet_rate;
    for (const std::string filter : {"none", "running_sum", "abs_running_sum"}) {
        TpgRig rig{frames, filter};
        std::vector<Contestant> contestants{
            {"tpg", [&] { return rig.measure(); }},
            {"memcpy", [&] { return copy_frames(frames, destination); }, is_quiet ? std::optional{0.4} : std::nullopt},
            {"the plain reference", [&] { return rig.measure_reference(); }}};
        if (peer) {
            contestants.push_back({peer->name(), [&] { return peer->measure(filter, rig.hits()); }, is_quiet ? 4 : 2});
        }
        const double channel_seconds = static_cast<double>(frames.rows() * wib::wibeth.ticks) / wib::clock_hz *
                                       plane_streams * wib::wibeth.channels;
        hold_contest(
            fmt::format("tpg, {}, {:.3g} kHz of hits", filter, static_cast<double>(rig.hits()) / channel_seconds / 1e3),
            "Gb/s", contestants, options);
    }
}

/// Rates are those of the packed packets, so that a ratio is one of samples.
void contest_packing(const wib::Layout& packed, const wib::Layout& unpacked, const Options& options) {
    FrameRing packed_frames{packed, rows_for(options), quiet_rate};
    FrameRing unpacked_frames{unpacked, rows_for(options), quiet_rate};
    TpgRig on_packed{packed_frames, "none"};
    TpgRig on_unpacked{unpacked_frames, "none"};
    const double share = static_cast<double>(packed.bytes) / static_cast<double>(unpacked.bytes);
    hold_contest(fmt::format("tpg, {}", packed.name), "Gb/s",
                 {{"packed", [&] { return on_packed.measure(); }},
                  {"the same, unpacked", [&] { return share * on_unpacked.measure(); }}},
                 options);
}

void contest_workers(const Options& options) {
    FrameRing for_one{wib::wibeth, rows_for(options), quiet_rate};
    FrameRing for_two{wib::wibeth, rows_for(options), quiet_rate};
    TpgRig one{for_one, "running_sum"};
    TpgRig two{for_two, "running_sum", 2};
    hold_contest(
        "tpg, running_sum, two workers", "Gb/s",
        {{"two workers", [&] { return two.measure(true); }}, {"one worker", [&] { return one.measure(true); }}},
        options);
}

void stay_on_one_core() {
    const std::uint32_t cpu = allowed_cpus().front();
    pin_this_thread({&cpu, 1});
}

}  // namespace

void bench_tpg(const Options& options) {
    print_line(Value::object({{"note", fmt::format("tpg uses {}.", hit_finder_instruction_set())}}));
    contest_workers(options);
    stay_on_one_core();
    for (const double pulse_rate : {quiet_rate, 10e3, 90e3}) {
        contest_filters(pulse_rate, options);
    }
    contest_packing(wib::wibeth, wib::wibeth_unpacked, options);
    contest_packing(wib::wib2, wib::wib2_unpacked, options);
}

void bench_tpg_peer(const Options& options) {
    stay_on_one_core();
    FrameRing frames{wib::wibeth, 1024, quiet_rate};
    const TpgRig rig{frames, "none"};
    print_line(Value::object({{"rate", TpgPeer{options.tpg_peer, frames}.measure("none", rig.hits())}}));
}

}  // namespace daqling::bench
