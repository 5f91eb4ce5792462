#include "test/unit/decisions.hpp"

namespace daqling::test {
namespace {

TestBench merger(const std::string& settings, std::size_t inputs) {
    return {registry().at("trigger_merger"), settings, std::vector<Stream>(inputs, decision_stream)};
}

/// All that a user sees of each decision.
std::vector<Numbers> rows(const TestBench& bench) {
    std::vector<Numbers> all;
    for (const auto& record : bench.records(Kind::decision)) {
        const auto [window, fired] = record.items<Decision>().at(0);
        all.push_back({record.sequence, record.timestamp, window.begin, window.end, record.source, fired});
    }
    return all;
}

/// Three triggers with many ties. `data` decides what they ask for, and `timing` how that arrives.
std::vector<Numbers> merge_at_random(const std::string& settings, Dice data, Dice timing) {
    constexpr std::size_t each = 100;
    std::array<std::deque<std::pair<Ticks, Window>>, 3> inputs;
    for (auto& input : inputs) {
        for (Ticks begin = 0; input.size() < each; begin += data.below(4) * 10) {
            input.emplace_back(begin + data.below(3), Window{begin, begin + 1 + data.below(20)});
        }
    }
    auto bench = merger(settings, inputs.size());
    while (!std::ranges::all_of(inputs, [](const auto& input) { return input.empty(); })) {
        const auto index = timing.below(inputs.size());
        auto& input = inputs.at(index);
        for (auto burst = timing.below(20); burst > 0 && !input.empty(); --burst) {
            bench.input(index).decision(input.front().first, input.front().second);
            input.pop_front();
            if (input.empty()) {
                bench.end_input(index);
            } else if (timing.one_in(2)) {
                bench.input(index).watermark(saturating_subtract(input.front().second.begin, timing.below(3)));
            }
        }
        if (timing.one_in(2)) {
            bench.run();
        }
    }
    bench.finish();
    const auto status = bench.status();
    REQUIRE(keeps_its_watermarks(bench.records()));
    REQUIRE(status.count("decisions") + status.count("joined") + status.count("too_close") == 3 * each);
    for (const auto& row : rows(bench)) {
        REQUIRE(row[3] - row[2] <= bench.spec().output.value_or(Stream{}).longest_window);
    }
    return rows(bench);
}

}  // namespace

TEST_CASE("A merger orders decisions by their windows, and says who asked", "[merger]") {
    auto bench = merger("{}", 2);
    bench.input(1).decision(105, {100, 120});
    bench.input(1).decision(60, {50, 70});
    bench.input(1).watermark(500);
    bench.input(0).watermark(100);
    bench.run();
    CHECK(decision_times(bench) == Numbers{60});  // Input 0 may still ask for a window from 100.
    CHECK(last_watermark(bench) == 100);
    bench.input(0).decision(105, {100, 110});
    bench.input(0).decision(99, {99, 100});
    bench.finish();
    CHECK(rows(bench) ==
          std::vector<Numbers>{{0, 60, 50, 70, 1, 2}, {1, 105, 100, 110, 0, 1}, {2, 105, 100, 120, 1, 2}});
    const auto status = bench.status();
    CHECK(Numbers{status.count("from_input0"), status.count("from_input1"), status.count("late")} == Numbers{2, 2, 1});
}

TEST_CASE("A merger joins windows that overlap, up to a length", "[merger]") {
    auto bench = merger(R"({"join": true})", 2);
    bench.input(0).decision(18, {0, 20});
    bench.input(1).decision(16, {15, 35});
    bench.input(0).decision(48, {30, 50});
    bench.input(1).decision(51, {50, 70});
    bench.input(0).watermark(60);
    bench.input(1).watermark(60);
    bench.run();
    CHECK(rows(bench) == std::vector<Numbers>{{0, 16, 0, 35, 1, 3}, {1, 48, 30, 50, 0, 1}});
    CHECK(last_watermark(bench) == 50);
    const Stream output = bench.spec().output.value_or(Stream{});
    CHECK(Numbers{output.longest_window, output.delay} == Numbers{40, 40});
    CHECK_THROWS_WITH(merger(R"({"join": true, "max_window": 19})", 2), Contains("one input alone asks for 20"));
    CHECK_THROWS_WITH(merger(R"({"max_window": 50})", 2), Contains(R"(needs "join")"));
}

TEST_CASE("A merger's decisions do not depend on how its inputs are batched", "[merger]") {
    const std::string settings = GENERATE("{}", R"({"join": true})", R"({"min_distance": 15, "credits": 2})");
    for (std::uint64_t seed = 0; seed < 8; ++seed) {
        REQUIRE(merge_at_random(settings, Dice{seed}, Dice{seed + 100}) ==
                merge_at_random(settings, Dice{seed}, Dice{seed + 200}));
    }
}

TEST_CASE("A watermark that runs ahead of the data is no dead time for a merger", "[merger]") {
    auto bench = merger(R"({"credits": 1, "when_busy": "veto"})", 1);
    for (Ticks time = 100; time < 1000; time += 100) {
        bench.input().decision(time, {time, time + 10});
        bench.input().watermark(time + 100);
        bench.run();
    }
    CHECK(decision_times(bench).size() == 9);
    CHECK(Numbers{bench.status().count("dead_ticks"), bench.status().count("live_ticks")} == Numbers{0, 800});
}

}  // namespace daqling::test
