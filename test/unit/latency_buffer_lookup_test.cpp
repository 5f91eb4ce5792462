#include "test/unit/fixtures.hpp"

namespace daqling::test {
namespace {

const Stream decisions{.content = Content::decisions};

Stream hits_of(std::vector<SourceId> sources) {
    Stream stream = fragments_of(std::move(sources));
    stream.content = Content::hits;
    stream.max_payload = 8 * sizeof(Hit);
    stream.ticks_per_sample = 2;
    return stream;
}

void write_hits(Output& output, std::span<const Hit> hits) {
    output.write({.kind = Kind::hits, .source = hits[0].source, .timestamp = hits[0].time_start}, std::as_bytes(hits));
}

/// The data records of each answer.
std::vector<std::vector<StoredRecord>> answers_of(const TestBench& bench) {
    std::vector<std::vector<StoredRecord>> answers;
    for (const auto& record : bench.records()) {
        if (record.kind == Kind::event_open) {
            answers.emplace_back();
        } else if (record.is_data()) {
            answers.back().push_back(record);
        }
    }
    return answers;
}

/// What a look-up of one row visits on average, in a buffer that holds all rows. One frame in seven is lost, and
/// every other source is ahead by half the depth.
std::uint64_t visited_per_answer(SourceId sources, std::uint64_t rows) {
    TestBench bench{registry().at("latency_buffer"), R"({"capacity": "16MiB"})", {fragments_of({}), decisions}};
    for (std::uint64_t row = 0; row < rows; ++row) {
        for (SourceId source = 0; source < sources; ++source) {
            const std::uint64_t n = row + source % 2 * rows / 2;
            if ((n + source) % 7 != 0) {
                bench.input().write({.source = source, .span = 10, .sequence = n, .timestamp = 10 * n}, {});
            }
        }
        bench.input().watermark(10 * row);
    }
    bench.run();
    constexpr std::uint64_t answers = 10;
    Dice dice{rows};
    for (std::uint64_t n = 0; n < answers; ++n) {
        const Ticks time = 10 * (rows / 2 + dice.below(rows / 2 - 1));
        bench.input(1).decision(time, {time, time + 10});
    }
    bench.run();
    REQUIRE(bench.status().count("answers") == answers);
    CHECK(bench.records(Kind::fragment).size() > answers * sources * 3 / 4);
    return bench.status().count("visited") / answers;
}

}  // namespace

TEST_CASE("A look-up visits no more in a deep buffer than in a shallow one", "[buffer]") {
    const SourceId sources = GENERATE(4U, 1000U);
    const auto shallow = visited_per_answer(sources, 6000 / sources);
    const auto deep = visited_per_answer(sources, 300'000 / sources);
    CHECK(deep < shallow * 3 / 2);
    CHECK(deep < 4000);
}

TEST_CASE("Answers equal a plain search of everything", "[buffer]") {
    Dice dice{GENERATE(range(0U, 4U))};
    TestBench bench{registry().at("latency_buffer"), "{}", {fragments_of({}), decisions}};
    constexpr Ticks look_back = 20'000;
    const std::vector<std::byte> payload(1500);
    std::vector<Header> sent;
    std::vector<Window> asked;
    for (Ticks now = look_back; sent.size() < 6000; now += dice.one_in(500) ? 5000 : dice.below(20)) {
        // Each source is ahead of the watermark by its own amount, and the even ones send instants.
        const auto source = static_cast<SourceId>(dice.below(8));
        sent.push_back(
            {.source = source, .span = source % 2 * 30, .sequence = sent.size(), .timestamp = now + 900 * source});
        bench.input().write(sent.back(), std::span{payload}.first(dice.below(payload.size())));
        bench.input().watermark(now);
        if (dice.one_in(100)) {
            const Ticks begin = now - look_back + dice.below(look_back + 3000);
            asked.push_back({begin, begin + 1 + dice.below(1000)});
            bench.input(1).decision(begin, asked.back());
            bench.input(1).watermark(now - look_back);
        }
        if (dice.one_in(30)) {
            bench.run();
        }
    }
    bench.finish();
    const auto answers = answers_of(bench);
    REQUIRE(answers.size() == asked.size());
    for (std::size_t n = 0; n < asked.size(); ++n) {
        Numbers expected;
        for (const Header& header : sent) {
            if (asked[n].overlaps({header.timestamp, header.end()})) {
                expected.push_back(header.sequence);
            }
        }
        REQUIRE(column(answers[n], &Header::sequence) == expected);
    }
    CHECK(bench.status().count("too_old") == 0);
}

TEST_CASE("An answer has the frames and just the hits of its window however they came", "[buffer]") {
    Dice dice{GENERATE(range(0U, 12U))};
    TestBench bench{registry().at("latency_buffer"), "{}", {hits_of({1, 2}), fragments_of({1, 2}), decisions}};
    const std::vector<Hit> first{{.time_start = 2, .source = 1, .samples_over = 4},  // Ends as the window begins.
                                 {.time_start = 3, .source = 1, .channel = 1, .samples_over = 4},
                                 {.time_start = 15, .source = 1, .channel = 7, .samples_over = 1},
                                 {.time_start = 15, .source = 1, .channel = 2, .samples_over = 1},
                                 {.time_start = 30, .source = 1, .samples_over = 1}};
    const Hit second{.time_start = 12, .source = 2, .samples_over = 50};
    const auto maybe_run = [&] { return dice.one_in(2) && bench.run(); };
    bench.input(2).decision(10, {10, 30});
    for (std::uint64_t n = 0; n < 8; ++n) {
        bench.input(1).write({.source = n % 2 == 0 ? 1U : 2U, .span = 10, .sequence = n / 2, .timestamp = n / 2 * 10},
                             {});
        maybe_run();
    }
    for (std::span rest{first}; !rest.empty(); maybe_run()) {
        const auto count = 1 + dice.below(rest.size());
        bench.input().watermark(std::min(rest[0].time_start, second.time_start));
        write_hits(bench.input(), rest.first(count));
        rest = rest.subspan(count);
    }
    write_hits(bench.input(), {&second, 1});
    bench.finish();

    const auto answer = answers_of(bench).at(0);
    CHECK(column(answer, &Header::timestamp) == Numbers{3, 10, 10, 12, 15, 20, 20});
    CHECK(answer.at(0).items<Hit>() == std::vector{first[1]});
    CHECK(answer.at(3).items<Hit>() == std::vector{second});
    CHECK(answer.at(4).items<Hit>() == std::vector{first[3], first[2]});
    CHECK(bench.records(Kind::event_close).at(0).flags == 0);
}

TEST_CASE("A source of hits alone is missing only where it is said to be absent", "[buffer]") {
    TestBench bench{registry().at("latency_buffer"), "{}", {hits_of({1, 2}), decisions}};
    const Hit hit{.time_start = 200, .source = 1};
    bench.input().absence(1, 100, Absence::silent);
    write_hits(bench.input(), {&hit, 1});
    bench.input().absence(2, 300, Absence::ended);
    for (const Ticks time : {90, 150, 200, 295}) {
        bench.input(1).decision(time, {time, time + 10});
    }
    bench.finish();
    std::vector<std::vector<Missing>> missing;
    for (const auto& closing : bench.records(Kind::event_close)) {
        missing.push_back(closing.items<Missing>());
    }
    CHECK(missing == std::vector<std::vector<Missing>>{{}, {{1, Absence::silent}}, {}, {{2, Absence::ended}}});
}

}  // namespace daqling::test
