#include <map>

#include "test/unit/fixtures.hpp"

namespace daqling::test {
namespace {

using std::chrono::milliseconds;

Stream clocked(std::vector<SourceId> sources, std::uint32_t counter_bits = 64, std::uint32_t time_bits = 64) {
    const PacketFormat format{.sequence = {{0, 8, 0, counter_bits}}, .timestamp = {{8, 8, 0, time_bits}}};
    return {.groups = {{format, std::move(sources)}}, .max_payload = 64};
}

Stream built_from(std::vector<SourceId> sources) {
    Stream stream = clocked(std::move(sources));
    stream.content = Content::events;
    return stream;
}

class MatcherBench : public TestBench {
public:
    MatcherBench(const std::string& settings, const std::vector<Stream>& streams)
        : TestBench{registry().at("event_builder"), settings, streams} {}

    /// Unless it is given, a fragment's time is 1000 times its sequence.
    void send(std::size_t to, SourceId source, const Numbers& sequences, std::optional<Ticks> time = {}) {
        for (const auto sequence : sequences) {
            input(to).write({.source = source, .sequence = sequence, .timestamp = time.value_or(1000 * sequence)}, {});
        }
    }

    void send_times(std::size_t to, SourceId source, const Numbers& times) {
        for (const auto time : times) {
            send(to, source, {0}, time);
        }
    }

    /// Such as "7(01) 8(0|1 lost) 1!": number, sources, who is missing and why; outside, "!" if late and "=" if twice.
    [[nodiscard]] std::string story() const {
        const std::map<Absence, std::string> reasons{{Absence::not_started, "not started"},
                                                     {Absence::ended, "ended"},
                                                     {Absence::resync, "resync"},
                                                     {Absence::lost, "lost"},
                                                     {Absence::silent, "silent"}};
        std::string text;
        std::optional<std::string> sources;
        for (const auto& record : records()) {
            if (record.kind == Kind::event_open) {
                sources = "";
            } else if (record.kind == Kind::event_close) {
                std::string present = std::exchange(sources, std::nullopt).value_or("never opened");
                std::ranges::sort(present);
                text += fmt::format(" {}({}", record.sequence, present);
                for (const auto& [source, reason] : record.items<Missing>()) {
                    text += fmt::format("|{} {}", source, reasons.at(reason));
                }
                text += ")";
            } else if (record.is_data() && sources) {
                *sources += std::to_string(record.source);
            } else if (record.is_data()) {
                text += fmt::format(" {}{}{}", record.source, record.has(flag::late) ? "!" : "",
                                    record.has(flag::duplicate) ? "=" : "");
            }
        }
        return text.erase(0, 1);
    }

    std::string ending() {
        finish();
        return story();
    }

    std::string after(Duration time) {
        run();
        advance_clock(time);
        run();
        return story();
    }

    [[nodiscard]] std::vector<std::string> alarms() const {
        std::vector<std::string> names;
        for (const auto& alarm : status().alarms) {
            names.push_back(alarm.name + (alarm.active ? "" : ", cleared"));
        }
        return names;
    }
};

/// Three inputs with loss, duplicates and disorder, and the sources that each sequence has.
struct Faulty {
    static constexpr SourceId sources = 6;

    std::vector<std::vector<Header>> streams;
    std::map<std::uint64_t, std::string> expected;
    std::uint64_t duplicates = 0;
};

Faulty make_faulty(std::uint64_t seed) {
    constexpr std::size_t inputs = 3;
    Dice dice{seed};
    std::vector<std::vector<Header>> streams(inputs);
    std::map<std::uint64_t, std::string> expected;
    std::uint64_t duplicates = 0;
    const auto is_calm = [](std::uint64_t sequence) { return sequence % 100 >= 40; };  // For the short way.
    for (std::uint64_t sequence = 5; sequence < 250; ++sequence) {
        for (SourceId source = 0; source < Faulty::sources; ++source) {
            auto& stream = streams[source % inputs];
            if (is_calm(sequence) || (!dice.one_in(6) && sequence % 17 != 0)) {
                const Header header{
                    .source = source, .sequence = sequence, .timestamp = 1000 * sequence + dice.below(10)};
                stream.push_back(header);
                expected[sequence] += std::to_string(source);
                if (!is_calm(sequence) && dice.one_in(20)) {
                    stream.emplace_back(header).flags = flag::duplicate;
                    ++duplicates;
                }
            }
        }
    }
    for (auto& stream : streams) {
        for (auto from = stream.begin(); stream.end() - from > 16; from += 16) {
            std::shuffle(from, from + static_cast<std::ptrdiff_t>(is_calm(from->sequence) ? 0 : dice.below(16)),
                         std::mt19937_64{seed});
        }
    }
    return {streams, expected, duplicates};
}

}  // namespace

TEST_CASE("By sequence an event leaves as soon as it is whole, and the last is cut", "[matcher]") {
    MatcherBench bench{"{}", {clocked({0}), clocked({1})}};
    bench.send(0, 0, {0, 1, 2});
    bench.send(1, 1, {0, 1});
    CHECK(bench.after(std::chrono::hours{1}) == "0(01) 1(01)");
    CHECK(bench.ending() == "0(01) 1(01) 2(0|1 ended)");
    CHECK(bench.held_bytes(0) == 0);
    CHECK(bench.status().count("with_loss") == 0);
}

TEST_CASE("Two fragments of one source never make a complete event", "[matcher]") {
    MatcherBench bench{"{}", {clocked({0, 1})}};
    bench.send(0, 0, {0, 1, 2, 3});
    bench.send(0, 1, {0, 0, 2, 2});
    CHECK(bench.ending() == "0(01) 1= 1= 1(0|1 lost) 2(01) 3(0|1 ended)");
    CHECK(bench.status().count("duplicate") == 2);
}

TEST_CASE("Disorder is waited for up to max_disorder, and is late beyond", "[matcher]") {
    MatcherBench bench{R"({"max_disorder": 3})", {clocked({0})}};
    bench.send(0, 0, {0, 2, 3, 1, 5, 6, 7, 4});
    CHECK(bench.ending() == "0(0) 1(0) 2(0) 3(0) 5(0) 6(0) 7(0) 0!");
    CHECK(bench.status().count("late") == 1);
}

TEST_CASE("Counters that start on either side of a wrap are lined up", "[matcher]") {
    MatcherBench bench{"{}", {clocked({0}, 12), clocked({1}, 12)}};
    const auto early = GENERATE(0U, 1U);
    bench.send(early, early, {4094, 4095, 4096, 4097}, 0);
    bench.send(1 - early, 1 - early, {0, 1}, 0);
    CHECK(bench.ending() ==
          fmt::format("4094({0}|{1} not started) 4095({0}|{1} not started) 4096(01) 4097(01)", early, 1 - early));
    CHECK(column(bench.records(Kind::fragment), &Header::sequence) == Numbers{4094, 4095, 4096, 4096, 4097, 4097});
}

TEST_CASE("By time an event takes all up to the window's end, once the watermarks have passed it", "[matcher]") {
    MatcherBench bench{R"({"match": "timestamp", "window": 10})", {clocked({0}), clocked({1})}};
    bench.send_times(0, 0, {100, 111, 105, 300});
    bench.send_times(1, 1, {110, 112, 200, 300});
    bench.input(0).watermark(400);
    bench.input(1).watermark(110);
    CHECK(bench.after({}).empty());
    bench.input(1).watermark(111);
    CHECK(bench.after({}) == "0(001)");
    CHECK(bench.ending() == "0(001) 1(01) 2(1|0 lost) 3(01)");
    CHECK(column(bench.records(Kind::event_close), &Header::timestamp) == Numbers{100, 111, 200, 300});
}

TEST_CASE("Offsets, other clocks and a wrap are taken out before times are matched", "[matcher]") {
    std::vector streams{clocked({0}, 64, 20), clocked({1}, 64, 20), clocked({2})};
    streams[2].clock_hz = 250e6;
    constexpr Ticks wrap = 1U << 20U;
    MatcherBench bench{R"({"match": "timestamp", "offsets": {"1": "-1us", "2": 3}})", streams};
    bench.send_times(0, 0, {wrap - 1, wrap + 399});
    bench.send_times(1, 1, {999, 1399});
    bench.send_times(2, 2, {wrap / 4 - 1, wrap / 4 + 99});
    CHECK(bench.ending() == "0(012) 1(012)");
    CHECK(column(bench.records(Kind::fragment), &Header::timestamp) ==
          Numbers{wrap - 1, wrap - 1, wrap - 1, wrap + 399, wrap + 399, wrap + 399});
}

TEST_CASE("With min_sources, sparse sources are no loss and no alarm", "[matcher]") {
    MatcherBench bench{R"({"match": "timestamp", "min_sources": 2})", {clocked({0, 1, 2})}};
    bench.send_times(0, 0, {1, 2, 4});
    bench.send_times(0, 1, {1, 3, 4});
    bench.send_times(0, 2, {2, 4});
    CHECK(bench.ending() == "0(01) 1(02) 2(1|0 lost|2 lost) 3(012)");
    CHECK(bench.alarms().empty());
}

TEST_CASE("A hole at a resync cuts events, and a corrupt time is in none", "[matcher]") {
    MatcherBench bench{R"({"match": "timestamp"})", {clocked({0, 1})}};
    bench.send_times(0, 0, {1, 2, 3});
    bench.send_times(0, 1, {1});
    bench.input().write({.flags = flag::mistimed, .source = 1, .timestamp = 99}, {});
    bench.input().write({.flags = flag::resync, .source = 1, .timestamp = 3}, {});
    CHECK(bench.ending() == "1! 0(01) 1(0|1 resync) 2(01)");
}

TEST_CASE("Events go on without a quiet source after the timeout, and take it back", "[matcher]") {
    const std::string match = GENERATE("sequence", "timestamp");
    MatcherBench bench{fmt::format(R"({{"match": "{}", "timeout": "1s"}})", match), {clocked({0}), clocked({1})}};
    const auto send = [&](SourceId source, const Numbers& sequences) {
        bench.send(source, source, sequences);
        bench.input(source).watermark(1000 * sequences.back() + 1);
    };
    send(0, {0, 1, 2});
    send(1, {0});
    CHECK(bench.after(milliseconds{999}) == "0(01)");
    send(0, {3});
    CHECK(bench.after(milliseconds{1}) == "0(01) 1(0|1 silent) 2(0|1 silent)");
    CHECK(bench.alarms() == std::vector<std::string>{"silent source 1"});
    send(1, {2, 3});
    CHECK(bench.ending() == "0(01) 1(0|1 silent) 2(0|1 silent) 1! 3(01)");
    CHECK(bench.alarms() == std::vector<std::string>{"silent source 1, cleared"});
    CHECK(bench.status().notes.at(0).effect == Effect::irreproducible);
}

TEST_CASE("The end of a run does not turn a silent source's events into cut ones", "[matcher]") {
    MatcherBench bench{R"({"timeout": 1})", {clocked({0}), clocked({1})}};
    bench.send(0, 0, {0, 1});
    bench.send(1, 1, {0});
    REQUIRE(bench.after(milliseconds{1100}) == "0(01) 1(0|1 silent)");
    bench.send(0, 0, {2});
    bench.input(1).absence(1, 1, Absence::ended);
    CHECK(bench.ending() == "0(01) 1(0|1 silent) 2(0|1 silent)");
    CHECK(bench.status().count("cut") == 0);
}

TEST_CASE("A source that is slow but not quiet is waited for", "[matcher]") {
    MatcherBench bench{R"({"timeout": "1s"})", {clocked({0}), clocked({1})}};
    bench.send(0, 0, {0, 1, 2, 3});
    for (std::uint64_t sequence = 0; sequence < 4; ++sequence) {
        bench.after(milliseconds{900});
        bench.send(1, 1, {sequence});
    }
    CHECK(bench.ending() == "0(01) 1(01) 2(01) 3(01)");
}

TEST_CASE("A source that is silent or far ahead within an input holds no more than its ring", "[matcher]") {
    constexpr std::uint64_t count = 300'000;  // More than twice the ring.
    MatcherBench bench{"{}", {clocked({0, 1})}};
    const bool is_ahead = GENERATE(false, true);
    bench.send(0, 1, {is_ahead ? 1'000'000'000U : 0U});
    for (std::uint64_t sequence = 0; sequence < count; ++sequence) {
        bench.input().write({.sequence = sequence}, {});
    }
    bench.finish();
    CHECK(bench.status().count("events") == count);
    CHECK(bench.status().count("late") == (is_ahead ? 1 : 0));
}

TEST_CASE("A source that has slipped by one trigger is named, and one with another clock is not", "[matcher]") {
    const bool has_window = GENERATE(false, true);
    MatcherBench bench{has_window ? R"({"window": 10, "offsets": {"2": -500000}})" : "{}", {clocked({0, 1, 2, 3})}};
    Dice dice{1};
    Numbers times{0};
    for (std::uint64_t event = 0; event < 30; ++event) {
        times.push_back(times.back() + 1000 + dice.below(5000));
        bench.send(0, 0, {event}, times[event]);
        bench.send(0, 1, {event}, times[event + (event >= 10 && event < 20 ? 1 : 0)] + 2);
        bench.send(0, 2, {event}, times[event] + 500'000);
        bench.send(0, 3, {event}, times[event]);
    }
    bench.finish();
    CHECK(bench.alarms() == std::vector<std::string>{"slipped source 1, cleared"});
    CHECK_THAT(bench.status().notes.at(0).text, Contains("source 1 has slipped: in event 1"));
    CHECK(bench.status().count("slipped") == (has_window ? 10 : 7));
}

TEST_CASE("A builder takes the events of another, with who is missing there", "[matcher]") {
    MatcherBench bench{GENERATE("{}", R"({"match": "timestamp"})"), {built_from({0, 1}), clocked({2})}};
    for (const std::uint64_t number : {0, 1, 3}) {
        bench.input(0).open_event(number, 1000 * number, {});
        bench.send(0, 0, {number});
        bench.send(0, 1, number == 1 ? Numbers{} : Numbers{number});
        bench.input(0).close_event(number, 1000 * number,
                                   std::vector<Missing>(number == 1 ? 1 : 0, {1, Absence::resync}));
    }
    bench.input(0).write({.flags = flag::late}, {});
    bench.send(1, 2, {0, 1, 2, 3, 4});
    CHECK(bench.ending() == "0(012) 1(02|1 resync) 2(2|0 lost|1 lost) 3(012) 0! 4(2|0 ended|1 ended)");
}

TEST_CASE("An input whose sources were never learned is a loss", "[matcher]") {
    MatcherBench bench{"{}", {clocked({0}), {.learns_sources = true, .max_payload = 64}}};
    bench.send(0, 0, {0});
    CHECK(bench.ending() == "0(0)");
    CHECK(bench.status().notes.at(0).effect == Effect::loss);
    CHECK_THAT(bench.status().notes.at(0).text, Contains(R"(nothing came from "input1")"));
}

TEST_CASE("A builder asks for its own min_sources of another's events", "[matcher]") {
    MatcherBench bench{"{}", {built_from({0, 1})}};
    bench.input().open_event(0, 0, {});
    bench.send(0, 0, {0});
    bench.input().close_event(0, 0, {});
    CHECK(bench.ending() == "0(0|1 lost)");
}

TEST_CASE("By sequence, one clock that two readers met on either side of its wrap is no slip", "[matcher]") {
    MatcherBench bench{R"({"window": 10})", {clocked({0}, 64, 20), clocked({1}, 64, 20)}};
    const auto early = GENERATE(0U, 1U);
    bench.send(early, early, {0}, (1U << 20U) - 50);
    bench.send(early, early, {1}, (1U << 20U) + 50);
    bench.send(1 - early, 1 - early, {1}, 50);
    bench.finish();
    CHECK(column(bench.records(Kind::event_close), &Header::timestamp) == Numbers{(1U << 20U) - 50, (1U << 20U) + 50});
    CHECK(bench.alarms().empty());
}

TEST_CASE("Fragments of every length keep their bytes and are counted, all the way round the rings", "[matcher]") {
    constexpr std::uint64_t events = 40000;
    const auto payload_of = [](std::uint64_t sequence, SourceId source) {
        return std::vector((sequence * 7 + source) % 65, static_cast<std::byte>(sequence + source));
    };
    MatcherBench bench{"{}", {clocked({0, 1}), clocked({2})}};
    Dice dice{1};
    std::uint64_t bytes = 0;
    for (std::uint64_t sequence = 0; sequence < events; ++sequence) {
        for (SourceId source = 0; source < 3; ++source) {
            Output& input = bench.input(source / 2);
            input.watermark(dice.one_in(10) ? 1000 * sequence : 0);
            input.write({.source = source, .sequence = sequence, .timestamp = 1000 * sequence},
                        payload_of(sequence, source));
            bytes += payload_of(sequence, source).size();
        }
    }
    bench.finish();
    const auto fragments = bench.records(Kind::fragment);
    REQUIRE(fragments.size() == 3 * events);
    std::size_t at = 0;
    CHECK(std::ranges::all_of(fragments, [&](const StoredRecord& each) {
        return 3 * each.sequence + each.source == at++ && each.payload == payload_of(each.sequence, each.source);
    }));
    const auto status = bench.status();
    CHECK(Numbers{status.count("events"), status.count("incomplete")} == Numbers{events, 0});
    CHECK(Numbers{status.count("records_in"), status.count("bytes_in")} == Numbers{3 * events, bytes});
    CHECK(Numbers{status.count("records_out"), status.count("bytes_out")} == Numbers{3 * events, bytes});
}

TEST_CASE("Whatever the faults and the batches, each fragment is in the one place where it belongs", "[matcher]") {
    const std::uint64_t seed = GENERATE(range(0, 24));
    const bool by_time = seed % 2 == 1;
    CAPTURE(seed);
    Dice dice{seed};
    const Faulty faulty = make_faulty(seed);
    const auto& streams = faulty.streams;
    const auto& expected = faulty.expected;
    const auto build = [&](std::uint64_t batch) {
        MatcherBench bench{by_time ? R"({"match": "timestamp", "window": 9})" : "{}",
                           {clocked({0, 3}), clocked({1, 4}), clocked({2, 5})}};
        std::vector<std::size_t> sent(streams.size());
        for (std::size_t left = streams[0].size() + streams[1].size() + streams[2].size(); left > 0;) {
            const std::size_t to = dice.below(streams.size());
            for (auto count = dice.below(batch) + 1; count > 0 && sent[to] < streams[to].size(); --count, --left) {
                const auto rest = std::span{streams[to]}.subspan(sent[to]++);
                bench.input(to).watermark(std::ranges::min(rest, {}, &Header::timestamp).timestamp);
                bench.input(to).write(rest.front(), {});
            }
            bench.run();
        }
        bench.finish();
        CHECK(bench.status().count("duplicate") == faulty.duplicates);
        CHECK(bench.status().count("late") == 0);
        std::map<std::uint64_t, std::string> built;
        for (const auto& fragment : bench.records(Kind::fragment)) {
            built[fragment.sequence] += fragment.flags == 0 ? std::to_string(fragment.source) : "";
            std::ranges::sort(built[fragment.sequence]);
        }
        CHECK(built == expected);
        std::vector<std::size_t> missing;
        std::vector<std::size_t> absent;
        std::ranges::transform(bench.records(Kind::event_close), std::back_inserter(missing),
                               [](const auto& close) { return close.size / sizeof(Missing); });
        std::ranges::transform(expected, std::back_inserter(absent),
                               [](const auto& event) { return Faulty::sources - event.second.size(); });
        CHECK(missing == absent);
        return bench.story();
    };
    CHECK(build(1) == build(200));
}

TEST_CASE("Sources in step give whole events when the builder's own ring fills up", "[builder]") {
    constexpr std::uint64_t count = 24'000;
    MatcherBench bench{"{}", {clocked({0}), clocked({1})}};
    bench.hold_output(true);
    const std::array<std::byte, 64> payload{};
    std::string expected;
    for (std::uint64_t sequence = 0; sequence < count; ++sequence) {
        for (const SourceId source : {0U, 1U}) {
            bench.input(source).write({.source = source, .sequence = sequence, .timestamp = 1000 * sequence},
                                      std::span{payload}.first(sequence % 65));
        }
        expected += fmt::format("{}{}(01)", sequence == 0 ? "" : " ", sequence);
    }
    bench.finish();
    CHECK(bench.waits() > 0);
    CHECK((bench.story() == expected));
}

}  // namespace daqling::test
