#include "test/unit/fixtures.hpp"

namespace daqling::test {
namespace {

using namespace std::chrono_literals;

Stream live(SourceId source) {
    Stream stream = fragments_of({source});
    stream.live = true;
    return stream;
}

/// Passes everything on, as a module that relies on the order of time.
struct Joiner : Processor {
    struct Settings {};
    static void describe(Description<Settings>& /*module*/) {}
    static void plan(const Settings& /*settings*/, Planner& planner) { planner.match_by_time(); }
    Joiner(const Settings& /*settings*/, Context& /*context*/) {}
    void process(const Record& record, Output& output) override { output.write(record); }
};

/// Input n has source n. A frame of 10 ticks is due every 100 ms.
class Detector : public TestBench {
public:
    using TestBench::TestBench;

    void send_for(Duration time, const std::vector<SourceId>& sources, std::size_t bytes = 0) {
        for (; time > 0s; time -= 100ms, ++row_) {
            advance_clock(100ms);
            for (const auto source : sources) {
                send_frame(source, bytes);
            }
            run();
        }
    }

    void send_frame(SourceId source, std::size_t bytes = 0) {
        input(source).write({.source = source, .span = 10, .sequence = row_, .timestamp = now()},
                            std::vector<std::byte>(bytes));
        input(source).watermark(now() + 10);
    }

    [[nodiscard]] Ticks now() const { return 10 * row_; }

    [[nodiscard]] std::vector<std::string> alarms() const {
        std::vector<std::string> active;
        for (const auto& alarm : status().alarms) {
            if (alarm.active) {
                active.push_back(alarm.text);
            }
        }
        return active;
    }

private:
    std::uint64_t row_ = 0;
};

Detector joiner(const std::vector<Stream>& inputs) { return {make_module_type<Joiner>("joiner"), "{}", inputs}; }

}  // namespace

TEST_CASE("A processor goes on without a quiet input after two seconds and takes it back", "[silence]") {
    auto bench = joiner({live(0), live(1)});
    bench.send_for(1s, {0, 1});
    bench.send_for(1900ms, {0});
    CHECK(bench.records(Kind::watermark).back().timestamp == 100);
    CHECK(bench.alarms().empty());

    bench.send_for(200ms, {0});
    CHECK(bench.records(Kind::watermark).back().timestamp == bench.now());
    CHECK(bench.alarms() == std::vector<std::string>{R"("input1" (source 1) is silent while other inputs go on)"});
    CHECK(bench.status().notes.at(0).effect == Effect::irreproducible);
    const auto absence = bench.records(Kind::absence).at(0);
    CHECK((absence.source == 1 && absence.timestamp == 100 && absence.items<Absence>().at(0) == Absence::silent));

    bench.send_for(100ms, {0, 1});
    CHECK(bench.alarms().empty());
    const Ticks returned = bench.now();
    bench.send_for(1s, {0});
    CHECK(bench.records(Kind::watermark).back().timestamp == returned);
}

TEST_CASE("Inputs that stop and return about together are not judged", "[silence]") {
    auto bench = joiner({live(0), live(1)});
    bench.send_for(1s, {0, 1});
    bench.send_for(300ms, {0});
    bench.send_for(10s, {});
    bench.send_for(1s, {0});
    bench.send_for(3s, {0, 1});
    CHECK(bench.status().alarms.empty());
}

TEST_CASE("An input that is not fed live is waited for without end", "[silence]") {
    auto bench = joiner({live(0), fragments_of({1})});
    bench.send_for(1s, {0, 1});
    bench.send_for(10s, {0});
    CHECK(bench.records(Kind::watermark).back().timestamp == 100);
}

TEST_CASE("A quiet input is given up sooner if a live one would overflow", "[silence]") {
    auto bench = joiner({live(0), live(1)});
    bench.send_for(1s, {0, 1});
    bench.send_for(1500ms, {0}, bench.input().ring_bytes() / 12);
    CHECK(bench.alarms().size() == 1);
    CHECK(bench.held_bytes() == 0);
}

TEST_CASE("A buffer answers without a quiet input while its trigger or another input goes on", "[silence]") {
    const bool alone = GENERATE(false, true);
    std::vector<Stream> inputs{live(0), live(1), {.content = Content::decisions}};
    inputs.erase(inputs.begin() + 1, inputs.begin() + (alone ? 2 : 1));
    Detector bench{registry().at("latency_buffer"), "{}", inputs};
    const auto take_events = [&](int count, std::vector<SourceId> sources) {
        std::erase(sources, alone ? 1 : 2);
        for (int n = 0; n < count; ++n) {
            bench.input(inputs.size() - 1).decision(bench.now(), {bench.now(), bench.now() + 10});
            bench.send_for(100ms, sources);
        }
    };
    take_events(5, {0, 1});
    take_events(25, {1});
    CHECK(bench.status().count("answers") == 30);
    CHECK(bench.alarms().size() == 1);
    take_events(5, {0, 1});
    CHECK(bench.alarms().empty());
    const auto closings = bench.records(Kind::event_close);
    REQUIRE(closings.size() == 35);
    for (std::size_t n = 0; n < closings.size(); ++n) {
        CHECK(closings[n].items<Missing>() == std::vector<Missing>(n >= 5 && n < 30 ? 1 : 0, {0, Absence::silent}));
    }
}

TEST_CASE("Inputs that begin on either side of a wrap are not matched", "[silence]") {
    std::vector<Stream> inputs{fragments_of({0}), fragments_of({1})};
    for (auto& input : inputs) {
        input.groups[0].format.timestamp = {{.bytes = 2, .bits = 16}};
    }
    const bool is_buffer = GENERATE(false, true);
    inputs.resize(is_buffer ? 3 : 2, {.content = Content::decisions});
    TestBench bench{is_buffer ? registry().at("latency_buffer") : make_module_type<Joiner>("joiner"), "{}", inputs};
    bench.input(0).write({.source = 0, .timestamp = 65530}, {});
    SECTION("on the same side") {
        bench.input(1).write({.source = 1, .timestamp = 65535}, {});
        CHECK_NOTHROW(bench.finish());
    }
    SECTION("across it") {
        bench.input(1).write({.source = 1, .timestamp = 4}, {});
        CHECK_THROWS_WITH(bench.finish(), Contains(R"("input1" begins at tick 4, when "input0" is at 65530)"));
    }
}

}  // namespace daqling::test
