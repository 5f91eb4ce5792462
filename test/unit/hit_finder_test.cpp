#include "modules/hit_finder/hit_finder.hpp"

#include <hwy/targets.h>

#include "modules/hit_finder/reference_hit_finder.hpp"
#include "test/unit/wib_packets.hpp"

namespace daqling::test {
namespace {

/// Channels that are quiet, busy, noise over the full scale, stuck at either end, and swinging between the ends.
/// All but every `every`th are quiet.
FrameBytes wild_frame(const wib::Layout& layout, Dice& dice, std::size_t every) {
    return make_frame(layout, [&](std::size_t sample, std::size_t channel) -> std::uint64_t {
        switch (channel % every == 0 ? channel / every % 7 : 7) {
            case 0:
                return 900 + dice.below(12) + (dice.one_in(9) ? dice.below(400) : 0);
            case 1:
                return dice.below(wib::adc_max + 1);
            case 2:
                return sample % 2 * wib::adc_max;
            case 3:
                return sample < 20 || sample > 50 ? 3000 : 900;
            case 4:
                return wib::adc_max;
            case 5:
                return 0;
            default:
                return 900 + dice.below(12);
        }
    });
}

struct Search {
    const wib::Layout& layout;
    HitSettings settings;
    std::vector<ChannelSettings> channels;
    std::size_t hole_before = 0;

    Search(const wib::Layout& of, const HitSettings& with) : layout{of}, settings{with} {
        for (std::uint32_t number = 0; number < layout.channels; ++number) {
            channels.push_back({number});
        }
    }

    template <typename Finder>
    [[nodiscard]] std::vector<Hit> hits_in(const std::vector<FrameBytes>& frames) const {
        Finder finder{settings, layout, channels, 7};
        std::vector<Hit> hits;
        for (std::size_t index = 0; index < frames.size(); ++index) {
            if (index == hole_before) {
                finder.interrupt(hits);
            }
            finder.process(frames[index], 5 + index * layout.ticks, hits);
        }
        finder.interrupt(hits);
        return hits;
    }

    /// Returns the hits, which every target must give in the same order.
    [[nodiscard]] std::vector<Hit> check_every_target(const std::vector<FrameBytes>& frames) const {
        const auto best = hits_in<HitFinder>(frames);
        for (const auto target : hwy::SupportedAndGeneratedTargets()) {
            hwy::SetSupportedTargetsForTest(target);
            const auto found = hits_in<HitFinder>(frames);
            INFO(hit_finder_instruction_set());
            hwy::SetSupportedTargetsForTest(0);
            REQUIRE((found == best));
        }
        auto sorted = in_order(best);
        REQUIRE((sorted == in_order(hits_in<ReferenceHitFinder>(frames))));
        return sorted;
    }
};

}  // namespace

TEST_CASE("Every SIMD target finds the hits that the reference finds", "[tpg]") {
    const wib::Layout& layout = *GENERATE(from_range(wib::layouts));
    INFO(layout.name);
    Dice dice{layout.bytes};
    // Few wild channels are followed one by one, and many all at once. Hits stay open from one way to the other.
    std::vector<FrameBytes> frames;
    for (const std::size_t every : {1, 1, 13, 13, 13, 1, 13, 1, 1}) {
        frames.push_back(wild_frame(layout, dice, every));
    }
    const auto any = [&](std::uint64_t count) { return static_cast<std::int16_t>(dice.below(count)); };
    for (const auto filter : {HitFilter::none, HitFilter::running_sum, HitFilter::abs_running_sum}) {
        Search usual{layout, {.filter = filter}};
        usual.hole_before = 2 + dice.below(6);
        CHECK(!usual.check_every_target(frames).empty());

        Search odd{
            layout,
            {filter, any(2000), std::array{any(12), std::int16_t{126}, any(60)}.at(static_cast<std::size_t>(filter)),
             (3 + dice.below(4)) * layout.ticks}};
        odd.hole_before = dice.below(frames.size());
        for (auto& channel : odd.channels) {
            channel = {channel.number * 3 + 1000, dice.one_in(9) ? ChannelSettings::masked : any(200), any(65536),
                       any(65536)};
        }
        CHECK(!odd.check_every_target(frames).empty());

        Search overflowing{layout, {filter, 0, 0}};
        for (auto& channel : overflowing.channels) {
            channel = {channel.number, any(3000), 11, 19};
        }
        CHECK(!overflowing.check_every_target(frames).empty());
    }
}

TEST_CASE("A hit is cut at 4096 samples and the next sample starts another", "[tpg]") {
    const auto [start, high_channels] = GENERATE(std::pair{0U, 1U}, std::pair{10U, 9U});
    const auto frame_from = [high = high_channels](std::size_t first) {
        return make_frame(wib::wibeth, [&](std::size_t sample, std::size_t channel) {
            return channel < high && sample >= first ? 16000 : 0;
        });
    };
    std::vector frames(66, frame_from(0));
    frames[0] = frame_from(start);
    const Search search{wib::wibeth, {.pedestal_start = 0, .accumulator_limit = 30000}};
    const auto hits = in_order(search.hits_in<HitFinder>(frames));
    REQUIRE(hits.size() == 2UL * high_channels);
    CHECK(hits.front() == Hit{5 + 32 * start, 7, 0, 4096, 0, 16000, Hit::cut_short, 4096 * 16000});
    CHECK(hits.back().time_start == 5 + 32 * (start + 4096));
    CHECK((hits == in_order(search.hits_in<ReferenceHitFinder>(frames))));
}

TEST_CASE("A pedestal moves at the same sample as the reference's with any limit", "[tpg]") {
    const auto frame = make_frame(wib::wibeth, [](std::size_t, std::size_t channel) { return channel % 2 * 1000; });
    for (const int limit : {0, 1, 31, 63, 64, 100, 126, 127, 128, 129, 150, 190}) {
        // The absolute sum shows the pedestals that fall too.
        Search search{wib::wibeth, {HitFilter::abs_running_sum, 500, static_cast<std::int16_t>(limit)}};
        search.hole_before = 9;
        CHECK(search.check_every_target({frame, frame, frame}).size() == 64);
    }
}

TEST_CASE("A frozen pedestal no longer follows its channel", "[tpg]") {
    const std::vector frames(8, make_frame(wib::wibeth, [](std::size_t, std::size_t) { return 1000; }));
    // It climbs by one in each sample, from 800, until it is within the threshold of 30.
    HitSettings settings{.pedestal_start = 800, .accumulator_limit = 0};
    CHECK(Search{wib::wibeth, settings}.hits_in<HitFinder>(frames).front().samples_over == 169);
    settings.freeze_after = 2 * wib::wibeth.ticks;
    const Hit hit = Search{wib::wibeth, settings}.hits_in<HitFinder>(frames).front();
    CHECK(hit.samples_over == 8 * 64);
    CHECK(hit.adc_integral == 128 * (199 + 72) / 2 + 6 * 64 * 72);
}

}  // namespace daqling::test
