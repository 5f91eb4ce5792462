#include <sstream>

#include "test/unit/fixtures.hpp"

namespace daqling::test {

TEST_CASE("A processor passes on the earliest watermark of the inputs that go on", "[module]") {
    TestBench bench{registry().at("thinner"), R"({"factor": 2})", {fragments_of({0}), fragments_of({1})}};
    for (std::uint64_t sequence = 0; sequence < 5; ++sequence) {
        bench.input(0).write({.sequence = sequence}, bytes_of(sequence));
    }
    bench.input(0).watermark(50);
    bench.input(1).watermark(20);
    bench.run();
    bench.end_input(1);
    bench.run();
    CHECK(column(bench.records(Kind::fragment), &Header::sequence) == Numbers{0, 2, 4});
    CHECK(column(bench.records(Kind::watermark), &Header::timestamp) == Numbers{20, 50});
    const auto status = bench.status();
    CHECK(Numbers{status.count("records_in"), status.count("bytes_in"), status.count("records_out"),
                  status.count("rejected")} == Numbers{5, 40, 3, 2});
}

TEST_CASE("A declared bound is checked before a module is made", "[module]") {
    CHECK_THROWS_WITH((TestBench{registry().at("thinner"), R"({"factor": 0})", {Stream{}}}),
                      Contains("must be at least 1"));
}

TEST_CASE("A plug-in that cannot be used is named with the reason", "[module]") {
    const TemporaryFolder folder;
    Registry own;
    own.add_folder(folder.path());
    (void)folder.write("broken.so", "text");
    std::filesystem::copy(TEST_PLUGINS "/thinner.so", folder.path() / "renamed.so");
    CHECK_THROWS_WITH(own.at("broken"), Contains("broken.so is no plug-in"));
    CHECK_THROWS_WITH(own.at("renamed"), Contains(R"(holds the type "thinner")"));
}

TEST_CASE("A flood of notes leaves room for the verdict and for a failure", "[module]") {
    const auto status = Status::create({}, {});
    for (int n = 0; n < 10'000; ++n) {
        status->note(n < 9000 ? Effect::none : Effect::loss, "something happened");
    }
    status->note(Effect::failure, "the end");
    const auto notes = status->snapshot().notes;
    CHECK(notes.back().text == "the end");
    CHECK(std::ranges::count(notes, Effect::loss, &ModuleSnapshot::Note::effect) == 1);
}

TEST_CASE("A flood of log lines is summed", "[module]") {
    const TemporaryFolder folder;
    {
        Log log{"wib", folder.path() / "log"};
        for (int n = 0; n < 100'000; ++n) {
            log.warning("bad packet {}", n);
        }
    }
    std::ostringstream text;
    text << std::ifstream{folder.path() / "log"}.rdbuf();
    CHECK(text.str().size() < 20'000);
    CHECK_THAT(text.str(), Contains("bad packet 19") && Contains("more lines in that second were left out"));
}

}  // namespace daqling::test
