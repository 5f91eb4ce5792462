#include "test/unit/decisions.hpp"

namespace daqling::test {
namespace {

TestBench prescaler(const Stream& stream) { return {registry().at("prescaler"), R"({"factor": 3})", {stream}}; }

}  // namespace

TEST_CASE("A prescaler keeps fragments by sequence, and tells its own gaps from losses", "[prescaler]") {
    auto bench = prescaler(fragments_of({0}));
    for (const std::uint64_t sequence : {0, 2, 3, 4, 5, 7, 9}) {
        bench.input().write({.span = 10, .sequence = sequence, .timestamp = 10 * sequence}, {});
    }
    CHECK_THROWS_WITH(bench.send("inhibit"), Contains("only decisions"));
    bench.finish();
    CHECK(column(bench.records(Kind::fragment), &Header::sequence) == Numbers{0, 3, 9});
    CHECK(bench.status().count("rejected") == 4);
    std::vector<Absence> reasons;
    for (const auto& marker : bench.records(Kind::absence)) {
        reasons.push_back(marker.items<Absence>().at(0));
    }
    CHECK(reasons == std::vector{Absence::prescaled, Absence::prescaled, Absence::lost, Absence::prescaled});
}

TEST_CASE("A prescaler counts the hits of each source, whatever records they come in", "[prescaler]") {
    auto bench = prescaler({.content = Content::hits, .max_payload = 64});
    for (Ticks time = 0; time < 8; time += 2) {
        for (const SourceId source : {0, 1}) {
            const std::array hits{Hit{.time_start = time, .source = source},
                                  Hit{.time_start = time + 1, .source = source}};
            bench.input().write({.kind = Kind::hits, .source = source, .timestamp = time}, bytes_of(hits));
        }
    }
    bench.finish();
    CHECK(column(bench.records(Kind::hits), &Header::timestamp) == Numbers{0, 0, 3, 3, 6, 6});
    CHECK(bench.status().count("bytes_out") == 6 * sizeof(Hit));
    CHECK(bench.status().count("rejected") == 10);
}

TEST_CASE("A prescaler numbers decisions anew, and keeps what fired", "[prescaler]") {
    auto bench = prescaler(decision_stream);
    for (std::uint64_t number = 0; number < 8; ++number) {
        bench.input().watermark(10 * number);
        bench.input().write({.kind = Kind::decision, .sequence = number, .timestamp = 10 * number},
                            bytes_of(Decision{{10 * number, 10 * number + 5}, number + 1}));
    }
    bench.finish();
    CHECK(decision_times(bench) == Numbers{0, 30, 60});
    CHECK(decision_numbers(bench) == Numbers{0, 1, 2});
    CHECK(what_fired(bench) == Numbers{1, 4, 7});
    CHECK(last_watermark(bench) == 70);
}

TEST_CASE("A prescaler keeps events whole, and passes on what is in none", "[prescaler]") {
    auto bench = prescaler({.content = Content::events, .max_payload = 64});
    for (std::uint64_t number = 0; number < 5; ++number) {
        bench.input().open_event(number, 0, {});
        bench.input().write({.sequence = 100 + number}, {});
        bench.run();
        bench.input().close_event(number, 0, {});
    }
    bench.input().write({.flags = flag::late, .sequence = 200}, {});
    bench.finish();
    CHECK(column(bench.records(), &Header::sequence) == Numbers{0, 100, 0, 3, 103, 3, 200});
    CHECK(bench.status().count("rejected") == 3);
}

}  // namespace daqling::test
