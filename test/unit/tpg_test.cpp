#include <hwy/targets.h>

#include <tuple>

#include "modules/tpg/hit_finder.hpp"
#include "modules/tpg/reference_hit_finder.hpp"
#include "test/unit/fixtures.hpp"

namespace daqling::test {
namespace {

using FrameBytes = std::array<std::byte, wibeth::frame_bytes>;

template <typename Adc>
FrameBytes make_frame(Adc adc) {
    FrameBytes frame{};
    for (std::size_t sample = 0; sample < wibeth::samples; ++sample) {
        for (std::size_t channel = 0; channel < wibeth::channels; ++channel) {
            wibeth::set_adc(frame, sample, channel, static_cast<std::uint32_t>(adc(sample, channel)));
        }
    }
    return frame;
}

/// Channels that are quiet, busy, noise over the full scale, stuck at either end, and swinging between the ends.
FrameBytes wild_frame(Dice& dice) {
    return make_frame([&](std::size_t sample, std::size_t channel) {
        const std::array<std::uint64_t, 7> kinds{900 + dice.below(12),
                                                 900 + dice.below(12) + (dice.one_in(9) ? dice.below(400) : 0),
                                                 dice.below(wibeth::adc_max + 1),
                                                 wibeth::adc_max,
                                                 0,
                                                 sample % 2 * wibeth::adc_max,
                                                 sample < 20 || sample > 50 ? 3000U : 900U};
        return kinds.at(channel % kinds.size());
    });
}

template <typename Finder>
std::vector<Hit> hits_of(const HitSettings& settings, const std::vector<FrameBytes>& frames, std::size_t hole_before) {
    Finder finder{settings, 7};
    std::vector<Hit> hits;
    for (std::size_t index = 0; index < frames.size(); ++index) {
        if (index == hole_before) {
            finder.interrupt(hits);
        }
        finder.process(frames[index], 5 + index * wibeth::ticks_per_frame, hits);
    }
    finder.interrupt(hits);
    std::ranges::sort(hits, {}, [](const Hit& hit) { return std::tuple{hit.time_start, hit.channel}; });
    return hits;
}

/// A tpg whose channel 5 is 100 counts high in the chosen samples of every frame.
class TpgBench : public TestBench {
public:
    TpgBench()
        : TestBench{registry().at("tpg"),
                    R"({"pedestal_start": 1000, "accumulator_limit": 30000})",
                    {{.groups = {{read_format("wibeth"), {1, 2}}}, .max_payload = wibeth::frame_bytes}}} {}

    void feed(std::uint64_t sequence, std::size_t from, std::size_t to, std::uint16_t flags = 0) {
        const auto frame = make_frame([&](std::size_t sample, std::size_t channel) {
            return channel == 5 && sample >= from && sample < to ? 1100 : 1000;
        });
        input().write({.flags = flags, .source = 1, .span = 2048, .sequence = sequence, .timestamp = sequence * 2048},
                      frame);
    }

    /// Start, length and flags of each.
    [[nodiscard]] std::vector<Numbers> hits() const {
        std::vector<Numbers> found;
        for (const auto& record : records(Kind::hits)) {
            for (const auto& hit : record.items<Hit>()) {
                found.push_back({hit.time_start, hit.samples_over, hit.flags});
            }
        }
        return found;
    }
};

}  // namespace

TEST_CASE("Every SIMD target finds the hits that the reference finds", "[tpg]") {
    Dice dice{GENERATE(1U, 2U)};
    std::vector<FrameBytes> frames(12);
    std::ranges::generate(frames, [&] { return wild_frame(dice); });
    const auto any = [&](std::uint64_t count) { return static_cast<std::int16_t>(dice.below(count)); };
    for (const auto filter : {HitFilter::none, HitFilter::running_sum, HitFilter::abs_running_sum}) {
        for (const auto& settings :
             {HitSettings{.filter = filter}, HitSettings{any(200), filter, any(32768), any(12), any(65536), any(65536)},
              HitSettings{any(200), filter, 0, 0, 11, 19}}) {
            const auto expected = hits_of<ReferenceHitFinder>(settings, frames, 7);
            for (const auto target : hwy::SupportedAndGeneratedTargets()) {
                hwy::SetSupportedTargetsForTest(target);
                const auto found = hits_of<HitFinder>(settings, frames, 7);
                INFO(filter_instruction_set());
                hwy::SetSupportedTargetsForTest(0);
                REQUIRE((found == expected));
            }
            REQUIRE((!expected.empty() || settings.pedestal_start > 0));
        }
    }
}

TEST_CASE("A hit is cut at 4096 samples and the next sample starts another", "[tpg]") {
    const std::size_t start = GENERATE(0U, 10U);
    std::vector frames(66, make_frame([](std::size_t, std::size_t channel) { return channel == 0 ? 16000 : 0; }));
    frames[0] = make_frame(
        [&](std::size_t sample, std::size_t channel) { return channel == 0 && sample >= start ? 16000 : 0; });
    const HitSettings settings{.pedestal_start = 0, .accumulator_limit = 30000};
    const auto hits = hits_of<HitFinder>(settings, frames, 0);
    REQUIRE(hits.size() == 2);
    CHECK(hits[0] == Hit{5 + 32 * start, 7, 0, 4096, 0, 16000, Hit::cut_short, 4096 * 16000});
    CHECK(hits[1].time_start == 5 + 32 * (start + 4096));
    CHECK((hits == hits_of<ReferenceHitFinder>(settings, frames, 0)));
}

TEST_CASE("An open hit holds the watermark back until it ends", "[tpg]") {
    TpgBench bench;
    bench.feed(0, 60, 64);
    bench.input().watermark(2048);
    bench.run();
    CHECK(column(bench.records(Kind::watermark), &Header::timestamp) == Numbers{60UL * 32});
    bench.feed(1, 0, 3);
    bench.input().watermark(4096);
    bench.run();
    CHECK(bench.hits() == std::vector<Numbers>{{60UL * 32, 7, 0}});
    CHECK(bench.records().back().timestamp == 4096);
}

TEST_CASE("A hole cuts a hit short", "[tpg]") {
    TpgBench bench;
    bench.feed(0, 60, 64);
    SECTION("a lost frame") { bench.feed(2, 0, 0); }
    SECTION("a resync") { bench.feed(1, 0, 0, flag::resync); }
    SECTION("a source that the watermark has left behind") { bench.input().watermark(4096); }
    SECTION("the end of the run") { bench.end_input(); }
    bench.run();
    CHECK(bench.hits() == std::vector<Numbers>{{60UL * 32, 4, Hit::cut_short}});
}

TEST_CASE("Duplicate and late and short frames are counted and not searched", "[tpg]") {
    TpgBench bench;
    bench.feed(1, 1, 2);
    bench.feed(1, 1, 2, flag::duplicate);
    bench.feed(0, 1, 2, flag::reordered);
    bench.input().write({.source = 1, .sequence = 2}, bytes_of(0));
    bench.finish();
    CHECK(bench.hits().size() == 1);
    for (const auto* counter : {"hits", "duplicates", "late", "malformed"}) {
        CHECK(bench.status().count(counter) == 1);
    }
}

}  // namespace daqling::test
