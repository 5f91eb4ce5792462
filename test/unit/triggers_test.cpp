#include "test/unit/fixtures.hpp"

namespace daqling::test {
namespace {

const Stream hit_stream{.content = Content::hits, .max_payload = 64};

void feed_hit(Output& input, Ticks time, SourceId source = 0) {
    input.write({.kind = Kind::hits, .source = source, .timestamp = time}, bytes_of(Hit{.time_start = time}));
}

Numbers decided(const TestBench& bench) { return column(bench.records(Kind::decision), &Header::timestamp); }

/// The rule as the manual states it, on all hits at once.
Numbers decide_by_the_book(Numbers times, std::size_t min_hits, Ticks window, Ticks after) {
    std::ranges::sort(times);
    Numbers decisions;
    Numbers remembered;
    Ticks ignore_before = 0;
    for (const auto time : times) {
        if (time >= ignore_before) {
            remembered.push_back(time);
            const auto first = std::ranges::find_if(remembered, [&](Ticks other) { return other + window > time; });
            if (static_cast<std::size_t>(remembered.end() - first) >= min_hits) {
                decisions.push_back(*first);
                ignore_before = std::max(*first + after, time + 1);
                remembered.clear();
            }
        }
    }
    return decisions;
}

}  // namespace

TEST_CASE("A multiplicity trigger asks for a window around the first of its hits", "[triggers]") {
    TestBench bench{registry().at("multiplicity_trigger"),
                    R"({"min_hits": 2, "window": 10, "before": 5, "after": 20})",
                    {hit_stream}};
    for (const Ticks time : {100, 110, 119, 125, 129, 130, 131}) {
        feed_hit(bench.input(), time);
    }
    bench.finish();
    CHECK(decided(bench) == Numbers{110, 130});
    CHECK(bench.records(Kind::decision)[0].items<Window>()[0] == Window{105, 130});
    CHECK(column(bench.records(Kind::decision), &Header::sequence) == Numbers{0, 1});
}

TEST_CASE("Decisions do not depend on how hits and watermarks arrive", "[triggers]") {
    for (std::uint64_t seed = 0; seed < 30; ++seed) {
        Dice dice{seed};
        const auto min_hits = 1 + dice.below(6);
        const auto window = 10 + dice.below(60);
        const auto after = dice.below(100);
        TestBench bench{
            registry().at("multiplicity_trigger"),
            fmt::format(R"({{"min_hits": {}, "window": {}, "before": 7, "after": {}}})", min_hits, window, after),
            {hit_stream, hit_stream}};
        Numbers times;
        std::array<Ticks, 2> watermarks{};
        for (int step = 0; step < 1000; ++step) {
            const auto input = dice.below(2);
            feed_hit(bench.input(input), times.emplace_back(watermarks.at(input) + dice.below(200)));
            if (dice.one_in(4)) {
                bench.input(input).watermark(watermarks.at(input) += dice.below(100));
            }
            if (dice.one_in(20)) {
                bench.run();
            }
        }
        bench.finish();
        REQUIRE_FALSE(decided(bench).empty());
        REQUIRE(decided(bench) == decide_by_the_book(times, min_hits, window, after));
        REQUIRE(keeps_its_watermarks(bench.records()));
    }
}

TEST_CASE("A hit behind the watermark is counted as late", "[triggers]") {
    TestBench bench{registry().at("multiplicity_trigger"), R"({"min_hits": 1})", {hit_stream}};
    bench.input().watermark(100);
    feed_hit(bench.input(), 99);
    bench.finish();
    CHECK(decided(bench).empty());
    CHECK(bench.status().count("late") == 1);
}

TEST_CASE("A periodic trigger decides only where there are data", "[triggers]") {
    constexpr Ticks far = 1'000'000'000'000'000;
    TestBench bench{registry().at("periodic_trigger"), R"({"period": 4, "before": 1})", {fragments_of({0, 1})}};
    const auto feed = [&](SourceId source, std::uint32_t span, Ticks time, std::uint16_t flags = 0) {
        bench.input().watermark(time);
        bench.input().write({.flags = flags, .source = source, .span = span, .timestamp = time}, {});
        bench.run();
    };
    SECTION("records with a span") {
        feed(0, 10, 3);
        feed(1, 10, 3);
        feed(1, 10, 13);
        feed(0, 10, far - 2);
        bench.finish();
        CHECK(decided(bench) == Numbers{4, 8, 12, 16, 20, far, far + 4});
    }
    SECTION("instants") {
        feed(0, 0, 3);
        feed(0, 0, 17);
        bench.input().absence(0, 18, Absence::resync);
        feed(0, 0, far - 1, flag::resync);
        feed(0, 0, far + 4);
        bench.input().absence(0, far + 5, Absence::ended);
        bench.input().watermark(far + 100);
        bench.finish();
        CHECK(decided(bench) == Numbers{4, 8, 12, 16, far, far + 4});
    }
    CHECK(keeps_its_watermarks(bench.records()));
}

TEST_CASE("A periodic trigger keeps up with the watermark between sparse records", "[triggers]") {
    TestBench bench{registry().at("periodic_trigger"), R"({"period": 10, "max_gap": 45})", {hit_stream, hit_stream}};
    feed_hit(bench.input(1), 1000, 1);  // An input that is far ahead settles nothing for the other.
    bench.input(1).watermark(1000);
    feed_hit(bench.input(0), 0);
    bench.input(0).watermark(25);
    bench.run();
    CHECK(decided(bench) == Numbers{0, 10, 20});
    CHECK(bench.records().back().timestamp == 30);
    feed_hit(bench.input(0), 35);
    bench.input(0).watermark(900);
    bench.finish();
    CHECK(decided(bench) == Numbers{0, 10, 20, 30, 40, 50, 60, 70, 1000});
}

}  // namespace daqling::test
