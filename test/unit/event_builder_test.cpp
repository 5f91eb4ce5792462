#include "test/unit/fixtures.hpp"

namespace daqling::test {
namespace {

/// Inputs 0 and 1 are the buffers of sources 0 and 1, and input 2 the trigger.
class BuilderBench : public TestBench {
public:
    explicit BuilderBench(const std::string& settings = "{}")
        : TestBench{registry().at("event_builder"),
                    settings,
                    {answers_of(0), answers_of(1), {.content = Content::decisions}}} {}

    void decide(Ticks time) { input(2).decision(time, {time, time + 10}); }

    void answer(SourceId source, std::uint64_t decision, const std::vector<Missing>& missing = {}) {
        input(source).open_event(decision, 0, {});
        input(source).write({.source = source, .sequence = decision}, bytes_of(decision));
        input(source).close_event(decision, 0, missing);
    }

    /// Such as "(01)": a fragment is its source, with "!" if it is late.
    [[nodiscard]] std::string story() const {
        std::string text;
        for (const auto& record : records()) {
            if (record.is_data()) {
                text += std::to_string(record.source) + (record.has(flag::late) ? "!" : "");
            } else if (record.kind != Kind::watermark) {
                text += record.kind == Kind::event_open ? "(" : ")";
            }
        }
        return text;
    }

private:
    static Stream answers_of(SourceId source) {
        Stream stream = fragments_of({source});
        stream.content = Content::answers;
        stream.trigger = "input2";
        return stream;
    }
};

}  // namespace

TEST_CASE("An event waits for every buffer and holds its decision until it is out", "[builder]") {
    BuilderBench bench;
    bench.decide(100);
    bench.answer(1, 0);
    bench.run();
    CHECK(bench.story().empty());
    CHECK(bench.held_bytes(2) > 0);
    bench.answer(0, 0);
    bench.run();
    CHECK(bench.story() == "(01)");
    CHECK(bench.held_bytes(2) == 0);
    CHECK(bench.records(Kind::event_open)[0].timestamp == 100);
    CHECK(bench.records(Kind::event_open)[0].items<EventOpening>()[0].window == Window{100, 110});
}

TEST_CASE("An event is cut only if nothing of it was lost", "[builder]") {
    BuilderBench bench;
    bench.decide(100);
    bench.decide(200);
    bench.answer(0, 0, {{0, Absence::resync}});
    bench.answer(1, 0);
    bench.answer(0, 1, {{0, Absence::resync}});
    bench.answer(1, 1, {{1, Absence::lost}});
    bench.finish();
    CHECK(column(bench.records(Kind::event_close), &Header::flags) ==
          Numbers{flag::incomplete | flag::cut, flag::incomplete});
    CHECK(bench.records(Kind::event_close)[1].items<Missing>().size() == 2);
    const auto status = bench.status();
    CHECK(Numbers{status.count("events"), status.count("incomplete"), status.count("cut"), status.count("with_loss")} ==
          Numbers{2, 2, 1, 1});
}

TEST_CASE("A buffer that ends without its answer is named in the event", "[builder]") {
    BuilderBench bench;
    bench.decide(100);
    bench.answer(0, 0);
    if (GENERATE(false, true)) {
        bench.input(1).open_event(0, 0, {});
    }
    bench.finish();
    CHECK(bench.story() == "(0)");
    CHECK(bench.records(Kind::event_close)[0].items<Missing>() == std::vector<Missing>{{1, Absence::no_answer}});
}

TEST_CASE("An answer that misses the timeout is passed on outside any event", "[builder]") {
    BuilderBench bench{R"({"timeout": "2s"})"};
    bench.decide(100);
    bench.answer(0, 0);
    bench.run();
    bench.advance_clock(std::chrono::milliseconds{1999});
    bench.run();
    CHECK(bench.story().empty());
    bench.advance_clock(std::chrono::milliseconds{1});
    bench.run();
    CHECK(bench.story() == "(0)");

    bench.decide(200);
    bench.answer(1, 0);
    bench.answer(0, 1);
    bench.answer(1, 1);
    bench.finish();
    CHECK(bench.story() == "(0)1!(01)");
    CHECK(bench.status().count("late") == 1);
    CHECK(bench.status().notes.at(0).effect == Effect::irreproducible);
}

}  // namespace daqling::test
