#include "test/unit/decisions.hpp"

namespace daqling::test {
namespace {

/// A trigger with a period of 100 ticks, on data without a hole.
struct Periodic : TestBench {
    explicit Periodic(const std::string& settings, const Stream& stream = fragments_of({0}))
        : TestBench{registry().at("periodic_trigger"), R"({"period": 100, )" + settings + "}", {stream}} {}

    void feed_until(Ticks end, std::uint32_t span = 10) {
        for (; now < end; now += span) {
            input().write({.span = span, .timestamp = now}, {});
            input().watermark(now + span);
        }
        run();
    }

    [[nodiscard]] std::uint64_t count(std::string_view name) const { return status().count(name); }

    Ticks now = 0;
};

}  // namespace

TEST_CASE("Out of credit a trigger waits, but not before the data for its oldest decision are in", "[gate]") {
    Periodic bench{R"("after": 450, "credits": 2)"};
    bench.hold_output(true);
    bench.feed_until(440);
    CHECK(decision_times(bench) == Numbers{0, 100});
    CHECK(bench.waits() == 0);
    CHECK(bench.held_bytes() == 0);
    CHECK(last_watermark(bench) == 200);
    bench.feed_until(450);
    CHECK(bench.waits() == 1);
    CHECK(decision_times(bench) == Numbers{0, 100, 200, 300});
    bench.hold_output(false);
    bench.run();
    CHECK(decision_times(bench) == Numbers{0, 100, 200, 300, 400});
    bench.finish();
    CHECK(keeps_its_watermarks(bench.records()));
    CHECK(bench.count("vetoed") + bench.count("dead_ticks") == 0);
}

TEST_CASE("Watermarks behind a long window do not hold a trigger back", "[gate]") {
    const Ticks many = 140'000;  // More watermarks than the bench's ring holds.
    TestBench bench{registry().at("software_trigger"), R"({"after": 1000000})", {fragments_of({0})}};
    bench.hold_output(true);
    bench.send("trigger", R"({"time": 0})");
    for (Ticks time = 1; time <= many; ++time) {
        bench.input().watermark(time);
    }
    bench.run();
    CHECK(bench.waits() == 0);
    bench.hold_output(false);
    bench.run();
    CHECK(bench.records().back().timestamp == many);
}

TEST_CASE("Told to veto, a trigger never waits, and measures its dead time", "[gate]") {
    Periodic bench{R"("credits": 1, "when_busy": "veto")"};
    bench.hold_output(true);
    bench.feed_until(250);
    bench.hold_output(false);
    while (bench.now < 1000) {
        bench.feed_until(bench.now + 10);
    }
    bench.finish();
    CHECK(decision_times(bench) == Numbers{0, 300, 400, 500, 600, 700, 800, 900});
    CHECK(decision_numbers(bench) == Numbers{0, 1, 2, 3, 4, 5, 6, 7});
    CHECK(bench.waits() == 0);
    CHECK(bench.count("vetoed") == 2);
    // Each of the other seven is released when its step is over, 10 ticks later.
    CHECK(bench.count("dead_ticks") == 250 + 7 * 10);
    CHECK(bench.count("live_ticks") == 680);
    CHECK_THAT(bench.status().notes.at(0).text, Contains("dead time 32%"));
}

TEST_CASE("An inhibited trigger vetoes, and its watermark goes on", "[gate]") {
    Periodic bench{R"("after": 1)"};
    bench.feed_until(150);
    CHECK(bench.send("inhibit") == "inhibited");
    bench.feed_until(450);
    CHECK(last_watermark(bench) == 500);
    CHECK(bench.status().alarms.at(0).active);
    CHECK(bench.send("allow") == "allowed");
    CHECK_FALSE(bench.status().alarms.at(0).active);
    bench.feed_until(600);
    CHECK(decision_times(bench) == Numbers{0, 100, 500});
    CHECK(Numbers{bench.count("vetoed"), bench.count("dead_ticks"), bench.count("live_ticks")} == Numbers{3, 300, 300});
}

TEST_CASE("A minimum distance leaves decisions out, as dead time and not as vetoes", "[gate]") {
    Periodic bench{R"("min_distance": 250)"};
    bench.feed_until(900);
    CHECK(decision_times(bench) == Numbers{0, 300, 600});
    CHECK(Numbers{bench.count("too_close"), bench.count("vetoed"), bench.count("dead_ticks")} == Numbers{6, 0, 750});
}

TEST_CASE("In a pause, only data from the network make no decisions", "[gate]") {
    const bool live = GENERATE(true, false);
    Periodic bench{R"("after": 1)", live ? from_network(fragments_of({0})) : fragments_of({0})};
    bench.feed_until(150);
    bench.set_paused(true);
    bench.feed_until(350);
    CHECK(last_watermark(bench) == 400);
    bench.set_paused(false);
    bench.feed_until(450);
    CHECK(decision_times(bench) == (live ? Numbers{0, 100, 400} : Numbers{0, 100, 200, 300, 400}));
    CHECK(bench.count("during_pause") == (live ? 2 : 0));
    CHECK(bench.count("live_ticks") == (live ? 250 : 450));
    CHECK(bench.count("dead_ticks") == 0);
}

TEST_CASE("A software trigger decides at the present time, or at one to come", "[gate]") {
    TestBench bench{registry().at("software_trigger"), R"({"before": 5, "after": 10})", {fragments_of({0})}};
    CHECK_THROWS_WITH(bench.send("trigger"), Contains("no time yet"));
    bench.input().watermark(100);
    CHECK_THAT(bench.send("trigger", R"({"time": 300})"), Contains("decision 0 at 300, once"));
    CHECK(last_watermark(bench) == 95);
    CHECK(bench.send("trigger") == "decision 0 at 100");
    CHECK_THAT(bench.send("trigger", R"({"time": 900})"), Contains("decision 2 at 900, once"));
    bench.input().watermark(400);
    CHECK_THROWS_WITH(bench.send("trigger", R"({"time": 399})"), Contains("has passed: the data are at 400"));
    CHECK(decision_times(bench) == Numbers{100, 300});
    bench.send("inhibit");
    CHECK_THROWS_WITH(bench.send("trigger"), Contains("inhibited"));
    bench.send("allow");
    bench.set_paused(true);
    CHECK_THROWS_WITH(bench.send("trigger"), Contains("paused"));
    bench.set_paused(false);
    bench.finish();
    CHECK(decision_times(bench) == Numbers{100, 300, 900});
    CHECK(bench.records(Kind::decision)[0].items<Window>()[0] == Window{95, 110});
    CHECK(keeps_its_watermarks(bench.records()));
}

}  // namespace daqling::test
