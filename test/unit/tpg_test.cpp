#include <set>

#include "test/unit/wib_packets.hpp"

namespace daqling::test {
namespace {

/// A tpg whose channel 5 is 100 counts high in the chosen samples of every frame.
class TpgBench : public TestBench {
public:
    explicit TpgBench(const std::string& settings = "", std::vector<SourceId> sources = {1, 2},
                      const wib::Layout& layout = wib::wibeth)
        : TestBench{registry().at("tpg"),
                    R"({"pedestal_start": 1000, "accumulator_limit": 30000, )" + settings + "}",
                    {{.clock_hz = wib::clock_hz,
                      .groups = {{read_format(std::string{layout.name}), std::move(sources)}},
                      .max_payload = static_cast<std::uint32_t>(layout.bytes)}}},
          layout_{layout} {}

    void feed(std::uint64_t sequence, std::size_t from, std::size_t to, std::uint16_t flags = 0) {
        feed(1, sequence,
             make_frame(layout_,
                        [&](std::size_t sample, std::size_t channel) {
                            return channel == 5 && sample >= from && sample < to ? 1100 : 1000;
                        }),
             flags);
    }

    void feed(SourceId source, std::uint64_t sequence, const FrameBytes& frame, std::uint16_t flags = 0) {
        input().write({.flags = flags,
                       .source = source,
                       .span = static_cast<std::uint32_t>(layout_.ticks),
                       .sequence = sequence,
                       .timestamp = sequence * layout_.ticks},
                      frame);
    }

    [[nodiscard]] std::vector<Hit> all_hits() const {
        std::vector<Hit> found;
        for (const auto& record : records(Kind::hits)) {
            std::ranges::copy(record.items<Hit>(), std::back_inserter(found));
        }
        return in_order(found);
    }

    /// Start, length and flags of each.
    [[nodiscard]] std::vector<Numbers> hits() const {
        std::vector<Numbers> found;
        for (const auto& hit : all_hits()) {
            found.push_back({hit.time_start, hit.samples_over, hit.flags});
        }
        return found;
    }

    [[nodiscard]] PlotSnapshot plot(const std::string& name) const {
        const auto all = plots();
        return *std::ranges::find(all, name, &PlotSnapshot::name);
    }

private:
    const wib::Layout& layout_;
};

/// Its first `channels` have a hit in every other sample.
FrameBytes stormy_frame(std::size_t channels) {
    return make_frame(wib::wibeth, [&](std::size_t sample, std::size_t channel) {
        return channel < channels && sample % 2 == 0 ? 1100 : 1000;
    });
}

std::vector<std::string> active_alarms(const TestBench& bench) {
    std::vector<std::string> names;
    for (const auto& alarm : bench.status().alarms) {
        if (alarm.active) {
            names.push_back(alarm.name);
        }
    }
    return names;
}

}  // namespace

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

TEST_CASE("Several workers find the same hits as one and keep the watermarks", "[tpg]") {
    Dice dice{3};
    std::vector<FrameBytes> frames(5);
    std::ranges::generate(frames, [&] {
        return make_frame(wib::wibeth,
                          [&](std::size_t, std::size_t channel) { return channel < 3 ? 1000 + dice.below(50) : 1000; });
    });
    const auto hits_with = [&](int workers) {
        TpgBench bench{fmt::format(R"("workers": {})", workers), {0, 1, 2, 3, 4}};
        Dice same{4};
        for (std::uint64_t row = 0; row < 40; ++row) {
            for (SourceId source = 0; source < 5; ++source) {
                if (const auto& frame = frames[same.below(frames.size())]; !same.one_in(10)) {
                    bench.feed(source, row, frame);
                }
            }
            bench.input().watermark((row + 1) * 2048);
            if (dice.one_in(4)) {
                bench.run();
            }
        }
        bench.finish();
        CHECK(keeps_its_watermarks(bench.records()));
        CHECK(bench.status().count("hits") == bench.all_hits().size());
        return bench.all_hits();
    };
    const auto expected = hits_with(1);
    REQUIRE(expected.size() > 1000);
    CHECK((hits_with(3) == expected));
}

TEST_CASE("The first superchunks wait for the median and hold the watermark back", "[tpg]") {
    TestBench bench{registry().at("tpg"), "{}", {{.groups = {{read_format("wib2"), {1}}}, .max_payload = 5664}}};
    for (std::uint64_t sequence = 0; sequence < 6; ++sequence) {
        CHECK(bench.records(Kind::hits).empty());
        CHECK((bench.records().empty() || bench.records().back().timestamp == 384));
        const auto frame = make_frame(
            wib::wib2, [&](std::size_t, std::size_t channel) { return sequence == 0 && channel == 200 ? 700 : 500; });
        bench.input().write({.source = 1, .span = 384, .sequence = sequence, .timestamp = (sequence + 1) * 384}, frame);
        bench.input().watermark((sequence + 2) * 384);
        bench.run();
    }
    // After 11 samples the pedestal has moved by one.
    CHECK(bench.records(Kind::hits).at(0).items<Hit>() == std::vector{Hit{384, 1, 200, 12, 0, 200, 0, 12 * 200 - 2}});
    CHECK(bench.records().back().timestamp == 7UL * 384);
}

TEST_CASE("A masked channel gives no hits", "[tpg]") {
    TpgBench bench{R"("masked_channels": [0, {"source": 2, "channels": [2]}])"};
    bench.feed(1, 0, stormy_frame(3));
    bench.feed(2, 0, stormy_frame(3));
    bench.finish();
    std::set<Numbers> seen;
    for (const auto& hit : bench.all_hits()) {
        seen.insert({hit.source, hit.channel});
    }
    CHECK(seen == std::set<Numbers>{{1, 1}, {1, 2}, {2, 1}});
}

TEST_CASE("Settings that cannot mean anything are refused", "[tpg]") {
    CHECK_THROWS_WITH(TpgBench{R"("threshold": [10, 20, 30])"}, Contains("needs a \"channel_map\""));
    CHECK_THROWS_WITH(TpgBench{R"("memory": [1, 2])"}, Contains("three for the planes"));
    CHECK_THROWS_WITH(TpgBench{R"("threshold": [1, -2, 3])"}, Contains("at least 0"));
    CHECK_THROWS_WITH(TpgBench{R"("masked_channels": [64])"}, Contains("has only 64"));
    CHECK_THROWS_WITH(TpgBench{R"("hot_rate": "1 Gb/s")"}, Contains("frequency"));
}

TEST_CASE("Each channel's hit rate and pedestal and noise are plotted", "[tpg]") {
    TpgBench bench;
    // Channel c swings by c % 8 about its pedestal, and the hit in channel 5 must not count as its noise.
    for (std::uint64_t sequence = 0; sequence < 4; ++sequence) {
        bench.feed(2, sequence, make_frame(wib::wibeth, [&](std::size_t sample, std::size_t channel) {
                       const bool is_hit = channel == 5 && sequence == 1 && sample == 9;
                       return is_hit ? 2000 : 1000 - channel % 8 + sample % 2 * 2 * (channel % 8);
                   }));
    }
    bench.finish();
    const auto noise = bench.plot("noise");
    REQUIRE(noise.x.size() == 64);
    for (std::size_t channel = 0; channel < 64; ++channel) {
        CHECK(noise.x[channel] == 64 + channel);
        CHECK(noise.y[channel] == channel % 8);
        CHECK(bench.plot("pedestal").y[channel] == 1000);
        CHECK(bench.plot("hit_rate").y[channel] == Approx(channel == 5 ? 62.5e6 / (4 * 2048) : 0));
    }
}

TEST_CASE("A hot channel is named until it cools and a storm is one alarm more", "[tpg]") {
    TpgBench bench;
    std::uint64_t sequence = 0;
    const auto a_second_with = [&](std::size_t hot_channels) {
        const auto frame = stormy_frame(hot_channels);
        for (int count = 0; count < 4; ++count) {
            bench.feed(2, sequence++, frame);
        }
        bench.run();
        bench.advance_clock(std::chrono::seconds{1});
        bench.run();
        CHECK(bench.status().count("hot_channels") == hot_channels);
        return active_alarms(bench);
    };
    CHECK(a_second_with(1) == std::vector<std::string>{"hot channel 0 of source 2"});
    CHECK_THAT(bench.status().alarms.at(0).text, Contains("channel 0 of source 2 is hot, with 976562 hits a second"));
    const auto in_storm = a_second_with(64);
    CHECK(in_storm.size() == 17);
    CHECK(in_storm.back() == "more hot channels");
    CHECK(a_second_with(0).empty());
}

}  // namespace daqling::test
