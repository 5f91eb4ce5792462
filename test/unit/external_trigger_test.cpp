#include "test/unit/decisions.hpp"

namespace daqling::test {
namespace {

const Stream board = fragments_of({7}, 0);
const Stream detector = fragments_of({0});

TestBench trigger(const std::string& settings, const std::vector<Stream>& inputs) {
    return {registry().at("external_trigger"), settings, inputs};
}

void send_packet(TestBench& bench, Ticks time, std::uint16_t flags = 0, std::uint16_t word = 0) {
    bench.input().write({.flags = flags, .source = 7, .timestamp = time}, bytes_of(word));
}

}  // namespace

TEST_CASE("An external trigger decides at each good packet, in order of time", "[external]") {
    auto bench = trigger(R"({"offset": -20, "before": 5, "after": 10})", {board});
    send_packet(bench, 19);
    send_packet(bench, 300);
    send_packet(bench, 200, flag::reordered);
    send_packet(bench, 200, flag::duplicate);
    send_packet(bench, 999'999, flag::mistimed);
    bench.input().watermark(250);
    send_packet(bench, 249, flag::reordered);
    bench.run();
    CHECK(decision_times(bench) == Numbers{180});
    CHECK(last_watermark(bench) == 225);
    bench.finish();
    CHECK(decision_times(bench) == Numbers{180, 280});
    CHECK(bench.records(Kind::decision)[1].items<Window>()[0] == Window{275, 290});
    CHECK(bench.records(Kind::decision)[1].source == 7);
    for (const auto* counter : {"outside_data", "duplicate", "mistimed", "late"}) {
        CHECK(bench.status().count(counter) == 1);
    }
}

TEST_CASE("The detector's time moves an external trigger on while its board is quiet", "[external]") {
    auto bench = trigger(R"({"latency": 100, "before": 5})", {from_network(board), detector});
    CHECK(bench.spec().output.value_or(Stream{}).delay == 105);
    bench.input(1).watermark(1000);
    bench.run();
    CHECK(last_watermark(bench) == 895);
    send_packet(bench, 950);
    send_packet(bench, 900);
    send_packet(bench, 899);
    send_packet(bench, Ticks{1} << 60U);
    bench.input(1).watermark(2000);
    bench.run();
    CHECK(decision_times(bench) == Numbers{900, 950});
    CHECK(last_watermark(bench) == 1895);
    CHECK(bench.status().alarms.at(0).name == "board ahead");
    send_packet(bench, 2004);
    bench.finish();
    CHECK(decision_times(bench) == Numbers{900, 950, 2004});
    CHECK(Numbers{bench.status().count("late"), bench.status().count("outside_data")} == Numbers{1, 1});
}

TEST_CASE("A board that is replayed is waited for, however far the detector is ahead", "[external]") {
    auto bench = trigger(R"({"latency": 100})", {board, detector});
    bench.input(1).watermark(1'000'000);
    bench.run();
    send_packet(bench, 50);
    bench.finish();
    CHECK(decision_times(bench) == Numbers{50});
}

TEST_CASE("A board's time is turned into the detector's without rounding errors", "[external]") {
    auto bench = trigger(R"({"clock_hz": "62.5MHz", "offset": "-1.6us"})", {board});
    send_packet(bench, 1'800'000'000'000'000'016);
    bench.finish();
    CHECK(decision_times(bench) == Numbers{112'500'000'000'000'001 - 100});
    CHECK(bench.spec().output.value_or(Stream{}).clock_hz == 62.5e6);
}

TEST_CASE("An external trigger picks packets by a field", "[external]") {
    const auto [rule, fired] = GENERATE(table<std::string, Numbers>(
        {{"", {1, 2, 6, 8}}, {R"("mask": 6)", {2, 6}}, {R"("mask": 7, "value": 6)", {6}}, {R"("value": 8)", {8}}}));
    auto bench = trigger(R"({"field": {"offset": 0, "bytes": 2}, )" + rule + "}", {board});
    for (const std::uint16_t word : {1, 2, 6, 8}) {
        send_packet(bench, 100 + word, 0, word);
    }
    bench.input().write({.timestamp = 200}, {});
    bench.finish();
    CHECK(what_fired(bench) == fired);
    CHECK(bench.status().count("unmatched") == 4 - fired.size());
    CHECK(bench.status().count("malformed") == 1);
}

TEST_CASE("An external trigger refuses settings that cannot work", "[external]") {
    CHECK_THROWS_WITH(trigger(R"({"board": "tlu"})", {board}), Contains(R"(not among its "inputs")"));
    CHECK_THROWS_WITH(trigger(R"({"mask": 1})", {board}), Contains(R"(needs a "field")"));
    CHECK_THROWS_WITH(trigger(R"({"field": {"offset": 64, "bytes": 1}})", {board}), Contains("at most 64"));
    CHECK_THROWS_WITH(trigger(R"({"clock_hz": 5})", {board, detector}), Contains(R"("input1" counts at)"));
}

}  // namespace daqling::test
