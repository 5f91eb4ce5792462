// Hit finding on one core, over the 40 streams of an anode plane, from more memory than a cache holds.

#include <hwy/targets.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <sstream>
#include <tuple>

#include "daqling_core/platform/memory.hpp"
#include "daqling_core/platform/thread.hpp"
#include "modules/tpg/hit_finder.hpp"
#include "modules/tpg/reference_hit_finder.hpp"
#include "modules/wibeth_frames/synthesizer.hpp"
#include "test/bench/contest.hpp"

namespace daqling::bench {
namespace {

constexpr std::size_t streams = 40;
constexpr std::size_t rows = 1024;
constexpr std::size_t reference_rows = 32;
constexpr double pulses_per_second = 100;  // On each channel.
constexpr std::size_t stride = record_stride(wibeth::frame_bytes);

double gigabits_per_second(std::size_t row_count, double seconds) {
    return static_cast<double>(row_count * streams * wibeth::frame_bytes) * 8 / 1e9 / seconds;
}

/// Noise with pulses at random, laid out as in a ring.
class Frames {
public:
    Frames() : memory_{rows * streams * stride} {
        wibeth::Synthesizer synthesizer{{.sources = streams}};
        for (std::size_t index = 0; index < rows * streams; ++index) {
            const std::size_t row = index / streams;
            wibeth::set_header(at(index), static_cast<SourceId>(index % streams), row, row * wibeth::ticks_per_frame);
            synthesizer.fill(at(index), index % streams, row);
        }
        constexpr double seconds = rows * wibeth::ticks_per_frame / wibeth::clock_hz;
        std::mt19937_64 random{1};  // NOLINT(cert-msc32-c,cert-msc51-cpp): every run measures the same frames.
        for (std::size_t n = 0; n < static_cast<std::size_t>(pulses_per_second * seconds * streams * wibeth::channels);
             ++n) {
            const std::size_t index = random() % ((rows - 1) * streams);
            const std::size_t channel = random() % wibeth::channels;
            const auto peak = static_cast<std::int64_t>(8 + random() % wibeth::samples);
            wibeth::add_pulse(at(index), channel, peak, 200);
            wibeth::add_pulse(at(index + streams), channel, peak - static_cast<std::int64_t>(wibeth::samples), 200);
        }
    }

    [[nodiscard]] wibeth::MutableFrame at(std::size_t index) const {
        return memory_.bytes().subspan(index * stride + sizeof(Header)).first<wibeth::frame_bytes>();
    }

private:
    Mapping memory_;
};

/// Returns the seconds that it took. The finders start on the first row beforehand, which happens once in a run.
template <typename Finder>
double find_hits(const Frames& frames, const HitSettings& settings, std::size_t row_count, std::vector<Hit>& hits) {
    std::vector<Finder> finders;
    for (SourceId source = 0; source < streams; ++source) {
        finders.emplace_back(settings, source).process(frames.at(source), 0, hits);
        finders.back().interrupt(hits);
    }
    hits.clear();
    const auto start = Clock::now();
    for (std::size_t row = 0; row < row_count; ++row) {
        for (std::size_t source = 0; source < streams; ++source) {
            finders[source].process(frames.at(row * streams + source), row * wibeth::ticks_per_frame, hits);
        }
    }
    return to_seconds(Clock::now() - start);
}

void require_same_hits(std::vector<Hit> found, std::vector<Hit> reference) {
    // Both give a frame's hits before the next frame's, so the reference's few rows are the start of the whole.
    found.resize(std::min(found.size(), reference.size()));
    for (auto* hits : {&found, &reference}) {
        std::ranges::sort(*hits, {},
                          [](const Hit& hit) { return std::tuple{hit.time_start, hit.source, hit.channel}; });
    }
    if (found.empty() || found != reference) {
        throw Error{"the hit finder disagrees with its reference"};
    }
}

double copy_frames(const Frames& frames, const Mapping& destination) {
    const auto start = Clock::now();
    std::memcpy(destination.data(), frames.at(0).data(), destination.bytes().size() - sizeof(Header));
    return gigabits_per_second(rows, to_seconds(Clock::now() - start));
}

/// Another hit finder, as a program. docs/speed.md says what it must do.
class Peer {
public:
    Peer(std::string program, const Frames& frames) : program_{std::move(program)}, file_{File::anonymous()} {
        for (std::size_t index = 0; !program_.empty() && index < rows * streams; ++index) {
            file_.write_at(index * wibeth::frame_bytes, frames.at(index));
        }
    }

    [[nodiscard]] double measure(const std::string& filter, int threshold, std::size_t our_hits) const {
        std::vector<std::string> words{program_, fmt::format("/proc/{}/fd/{}", ::getpid(), file_.descriptor()), filter,
                                       std::to_string(threshold)};
        std::istringstream answer{output_of(words)};
        double seconds = 0;
        double hits = 0;
        if (!(answer >> seconds >> hits) || seconds <= 0) {
            throw Error{"{} must print the seconds that it took and the number of hits", program_};
        }
        if (std::abs(hits / static_cast<double>(our_hits) - 1) > 0.02) {
            throw Error{"{} found {} hits, where there are {}: it does not do the same work", program_, hits, our_hits};
        }
        return gigabits_per_second(rows, seconds);
    }

private:
    static std::string output_of(std::vector<std::string>& words) {
        std::vector<char*> arguments;
        arguments.reserve(words.size() + 1);
        for (auto& word : words) {
            arguments.push_back(word.data());
        }
        arguments.push_back(nullptr);
        const File output = File::anonymous();
        posix_spawn_file_actions_t actions{};
        ::posix_spawn_file_actions_init(&actions);
        ::posix_spawn_file_actions_adddup2(&actions, output.descriptor(), STDOUT_FILENO);
        pid_t pid = 0;
        const int error = ::posix_spawn(&pid, arguments.front(), &actions, nullptr, arguments.data(), environ);
        ::posix_spawn_file_actions_destroy(&actions);
        if (int status = 0; error != 0 || ::waitpid(pid, &status, 0) != pid || status != 0) {
            throw Error{"{} failed{}", words.front(), error != 0 ? ": " + system_message(error) : ""};
        }
        std::string text(output.size(), '\0');
        text.resize(output.read_at(0, std::as_writable_bytes(std::span{text})));
        return text;
    }

    std::string program_;
    File file_;
};

void contest_filters(const Frames& frames, const Peer& peer, const Options& options) {
    const Mapping destination{rows * streams * stride};
    destination.prefault(destination.bytes().size());
    for (const auto& entry : {std::pair{"none", HitFilter::none}, std::pair{"running_sum", HitFilter::running_sum},
                              std::pair{"abs_running_sum", HitFilter::abs_running_sum}}) {
        const std::string filter = entry.first;
        const HitSettings settings{.threshold = 60, .filter = entry.second};
        std::vector<Hit> hits;
        std::vector<Hit> reference_hits;
        std::vector<Contestant> contestants{
            {"tpg", [&] { return gigabits_per_second(rows, find_hits<HitFinder>(frames, settings, rows, hits)); }},
            {"memcpy", [&] { return copy_frames(frames, destination); }, 0.4},
            {"the plain reference", [&] {
                 const double seconds = find_hits<ReferenceHitFinder>(frames, settings, reference_rows, reference_hits);
                 require_same_hits(hits, reference_hits);
                 return gigabits_per_second(reference_rows, seconds);
             }}};
        if (!options.tpg_peer.empty()) {
            contestants.push_back({std::filesystem::path{options.tpg_peer}.filename(),
                                   [&] { return peer.measure(filter, settings.threshold, hits.size()); }, 4});
        }
        hold_contest(fmt::format("tpg, {}, filter {}", filter_instruction_set(), filter), "Gb/s", contestants, options);
    }
}

}  // namespace

void bench_tpg(const Options& options) {
    const std::uint32_t cpu = allowed_cpus().front();
    pin_this_thread({&cpu, 1});
    const Frames frames;
    const Peer peer{options.tpg_peer, frames};
    contest_filters(frames, peer, options);
    if ((hwy::SupportedTargets() & HWY_AVX3) != 0) {
        hwy::DisableTargets(HWY_AVX3);  // For the sake of those who plan for a CPU without AVX-512.
        contest_filters(frames, peer, options);
    }
}

}  // namespace daqling::bench
