#include "test/unit/fixtures.hpp"

namespace daqling::test {
namespace {

using Absent = std::vector<Missing>;

/// A buffer for source 1, whose frame n covers ticks 100 + 10n to 110 + 10n.
class BufferBench : public TestBench {
public:
    explicit BufferBench(std::uint32_t span = 10)
        : TestBench{registry().at("latency_buffer"), "{}", {fragments_of({1}, span), {.content = Content::decisions}}},
          span_{span} {}

    void feed(const Numbers& sequences, std::uint16_t flags = 0, Ticks shift = 0) {
        for (const auto n : sequences) {
            input(0).write(
                {.flags = flags, .source = 1, .span = span_, .sequence = n, .timestamp = 100 + 10 * n + shift},
                bytes_of(n));
        }
    }

    void ask(Ticks begin, Ticks end) { input(1).decision(begin, {begin, end}); }

    [[nodiscard]] Numbers fragments() const { return column(records(Kind::fragment), &Header::sequence); }

    /// Of the only answer.
    [[nodiscard]] StoredRecord closing() const {
        const auto closings = records(Kind::event_close);
        REQUIRE(closings.size() == 1);
        return closings.front();
    }

    [[nodiscard]] Absent missing() const { return closing().items<Missing>(); }

private:
    std::uint32_t span_;
};

}  // namespace

TEST_CASE("An answer holds exactly the frames that overlap its window", "[buffer]") {
    BufferBench bench;
    bench.feed({0, 1, 2, 3, 4});
    const auto [window, expected] = GENERATE(table<Window, Numbers>(
        {{{110, 130}, {1, 2}}, {{109, 131}, {0, 1, 2, 3}}, {{125, 126}, {2}}, {{100, 150}, {0, 1, 2, 3, 4}}}));
    bench.ask(window.begin, window.end);
    bench.finish();
    CHECK(bench.fragments() == expected);
    CHECK(bench.closing().flags == 0);
}

TEST_CASE("A window in the future is waited for", "[buffer]") {
    BufferBench bench;
    bench.ask(110, 140);
    bench.feed({0, 1, 2});
    bench.input().watermark(130);
    bench.run();
    CHECK(bench.records(Kind::event_open).size() == 1);
    CHECK(bench.fragments() == Numbers{1, 2});
    CHECK(bench.records(Kind::event_close).empty());
    SECTION("until it is whole") {
        bench.feed({3});
        bench.input().watermark(140);
        bench.run();
        CHECK(bench.fragments() == Numbers{1, 2, 3});
        CHECK(bench.missing().empty());
    }
    SECTION("or the run stops, and then it gets what there is") {
        bench.stop();
        CHECK(bench.fragments() == Numbers{1, 2});
        CHECK(bench.missing() == Absent{{1, Absence::ended}});
        CHECK(bench.closing().flags == (flag::incomplete | flag::cut));
    }
}

TEST_CASE("An empty buffer answers and says why it has nothing", "[buffer]") {
    BufferBench bench;
    bench.ask(110, 140);
    bench.stop();
    CHECK(bench.fragments().empty());
    CHECK(bench.missing() == Absent{{1, Absence::not_started}});
}

TEST_CASE("A lost frame makes an answer incomplete only if the window needs it", "[buffer]") {
    BufferBench bench{GENERATE(10U, 0U)};
    bench.feed({0, 1, 3, 4});
    SECTION("across it") {
        bench.ask(110, 140);
        bench.finish();
        CHECK(bench.fragments() == Numbers{1, 3});
        CHECK(bench.missing() == Absent{{1, Absence::lost}});
        CHECK(bench.closing().flags == flag::incomplete);
    }
    SECTION("inside it, after the frame before it is given up") {
        bench.input(1).watermark(122);
        bench.ask(122, 124);
        bench.finish();
        CHECK(bench.missing() == Absent{{1, Absence::lost}});
    }
    SECTION("beside it") {
        bench.ask(130, 141);
        bench.finish();
        CHECK(bench.missing().empty());
    }
}

TEST_CASE("A hole is judged by what the reader said of it", "[buffer]") {
    BufferBench bench;
    bench.feed({0});
    const auto reason = GENERATE(Absence::resync, Absence::lost, Absence::silent);
    bench.input().absence(1, 110, reason);
    SECTION("while it lasts") { bench.input().watermark(500); }
    SECTION("after it") {
        bench.feed({reason == Absence::lost ? 2U : 1U}, reason == Absence::resync ? flag::resync : 0, 900);
    }
    bench.ask(105, 200);
    bench.finish();
    CHECK(bench.missing() == Absent{{1, reason}});
}

TEST_CASE("Disorder and duplicates ahead of the watermark leave an answer complete", "[buffer]") {
    BufferBench bench;
    bench.feed({0, 2});
    bench.feed({1}, flag::reordered);
    bench.feed({1}, flag::duplicate);
    bench.ask(100, 130);
    bench.finish();
    CHECK(bench.fragments() == Numbers{0, 2, 1, 1});
    CHECK(bench.missing().empty());
    CHECK(bench.status().count("late") == 0);
}

TEST_CASE("A late frame fills only its own part of a hole", "[buffer]") {
    BufferBench bench;
    bench.feed({3, 8});
    bench.feed({6, 1, 7}, flag::reordered);
    const auto [window, expected] = GENERATE(table<Window, Absent>({{{105, 120}, {{1, Absence::not_started}}},
                                                                    {{110, 120}, {}},
                                                                    {{110, 121}, {{1, Absence::lost}}},
                                                                    {{159, 170}, {{1, Absence::lost}}},
                                                                    {{160, 190}, {}}}));
    bench.ask(window.begin, window.end);
    bench.finish();
    CHECK(bench.missing() == expected);
}

TEST_CASE("A loss among packets that share a timestamp shows", "[buffer]") {
    BufferBench bench{0};
    const std::uint64_t lost = GENERATE(10U, 15U, 19U);
    for (std::uint64_t n = 0; n < 30; ++n) {
        if (n != lost) {
            bench.input().write({.source = 1, .sequence = n, .timestamp = n / 10}, {});
        }
    }
    bench.ask(1, 2);
    bench.finish();
    CHECK(bench.missing() == Absent{{1, Absence::lost}});
}

TEST_CASE("A source that is not expected is passed on and never missed", "[buffer]") {
    Stream stream = fragments_of({1, 2});
    stream.groups[0].expected = {1};
    TestBench bench{registry().at("latency_buffer"), "{}", {stream, {.content = Content::decisions}}};
    for (const SourceId source : {1, 2, 3}) {
        bench.input().write({.source = source, .span = source == 1 ? 10U : 1U}, {});
    }
    bench.input(1).decision(0, {0, 10});
    bench.finish();
    CHECK(bench.records(Kind::fragment).size() == 3);
    CHECK(bench.records(Kind::event_close).at(0).flags == 0);
}

TEST_CASE("Fed live it gives up its oldest data and only their events say so", "[buffer]") {
    Stream stream = fragments_of({1});
    stream.live = true;
    TestBench bench{registry().at("latency_buffer"), "{}", {stream, {.content = Content::decisions}}};
    const std::vector<std::byte> payload(10'000);
    for (std::uint64_t n = 0; n < 1000; ++n) {
        REQUIRE(bench.input().has_room(payload.size()));
        bench.input().write({.source = 1, .span = 10, .sequence = n, .timestamp = 10 * n}, payload);
        bench.run();
    }
    bench.input(1).decision(0, {0, 20});
    bench.input(1).decision(9000, {9000, 9020});
    bench.finish();
    CHECK(column(bench.records(Kind::fragment), &Header::sequence) == Numbers{900, 901});
    CHECK(column(bench.records(Kind::event_close), &Header::flags) == Numbers{flag::incomplete, 0});
    CHECK(bench.status().count("evicted") > 500);
    CHECK(bench.status().count("too_old") == 1);
}

TEST_CASE("A frame behind the watermark is counted as late", "[buffer]") {
    BufferBench bench;
    bench.input().watermark(101);
    bench.feed({0});
    bench.finish();
    CHECK(bench.status().count("late") == 1);
}

TEST_CASE("Windows may overlap and come in any order ahead of their watermark", "[buffer]") {
    BufferBench bench;
    bench.feed({0, 1, 2, 3});
    bench.ask(120, 140);
    bench.ask(100, 130);
    bench.finish();
    CHECK(bench.fragments() == Numbers{2, 3, 0, 1, 2});
}

TEST_CASE("A frame is held until no decision can want it", "[buffer]") {
    BufferBench bench;
    constexpr auto frame = record_stride(8);
    bench.feed({0, 1, 2, 3});
    bench.input(1).watermark(109);
    bench.run();
    CHECK(bench.held_bytes() == 4 * frame);
    bench.input(1).watermark(120);
    bench.run();
    CHECK(bench.held_bytes() == 2 * frame);

    // A trigger that breaks its word gets an answer that says so.
    bench.ask(110, 130);
    bench.finish();
    CHECK(bench.fragments() == Numbers{2});
    CHECK(bench.missing() == Absent{{1, Absence::lost}});
    CHECK(bench.status().count("too_old") == 1);
}

TEST_CASE("An answer frees what it has written unless a later window may want it", "[buffer]") {
    BufferBench bench;
    bench.ask(100, 1000);
    bench.feed({0, 1, 2, 3});
    bench.run();
    CHECK(bench.held_bytes() == 4 * record_stride(8));
    bench.input(1).watermark(130);
    bench.run();
    CHECK(bench.held_bytes() == record_stride(8));
    bench.feed({4});
    bench.finish();
    CHECK(bench.fragments() == Numbers{0, 1, 2, 3, 4});
    CHECK(bench.missing() == Absent{{1, Absence::ended}});
}

TEST_CASE("What comes once a window is whole changes nothing however slow the trigger", "[buffer]") {
    BufferBench bench;
    bench.feed({0, 2});
    bench.input().watermark(130);
    if (GENERATE(true, false)) {
        bench.ask(100, 130);
        bench.run();
        bench.feed({1}, flag::reordered);
        bench.input().write({.source = 9, .timestamp = 130}, {});
    } else {
        bench.feed({1}, flag::reordered);
        bench.input().write({.source = 9, .timestamp = 130}, {});
        bench.run();
        bench.ask(100, 130);
    }
    bench.finish();
    CHECK(bench.fragments() == Numbers{0, 2});
    CHECK(bench.missing() == Absent{{1, Absence::lost}});
}

TEST_CASE("A buffer says how much time it holds and could hold", "[buffer]") {
    BufferBench bench;
    for (std::uint64_t n = 0; n < 10; ++n) {
        bench.feed({n});
        bench.run();
    }
    bench.input(1).watermark(130);
    bench.run();
    CHECK(bench.status().count("held_ns") == 70);
    CHECK(bench.status().count("most_held_ns") == 100);
    CHECK(bench.status().count("capacity_ns") == bench.input().ring_bytes() * 10 / record_stride(8));
}

}  // namespace daqling::test
