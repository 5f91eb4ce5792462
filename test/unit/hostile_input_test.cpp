// Inputs of the kinds that the fuzzers of test/fuzz look for.

#include "daqling_core/readback/catalog.hpp"
#include "daqling_core/readback/recover.hpp"
#include "daqling_core/readback/verify.hpp"
#include "test/fuzz/file_builder.hpp"
#include "test/unit/fixtures.hpp"

namespace daqling::test {
namespace {

using fuzz::FileBuilder;

/// Two chunks of one record each, whose last entry in the index has `word` at byte `at` and still its checksum.
std::string file_with_forged_entry(const std::string& description, std::size_t at, std::uint32_t word) {
    const std::string chunk =
        fuzz::raw(FileBuilder::record) + fuzz::record_of({}, "ab") + fuzz::raw(FileBuilder::chunk, '\0');
    const auto place = static_cast<std::uint8_t>(at / 4);
    return FileBuilder::build(description, fuzz::Tape{chunk + chunk +
                                                      fuzz::raw(FileBuilder::forge_entry, place, word,
                                                                FileBuilder::index, FileBuilder::end)});
}

}  // namespace

TEST_CASE("An index with a right checksum and an impossible entry is passed over, and costs no record", "[hostile]") {
    const auto [at, word] = GENERATE(table<std::size_t, std::uint32_t>({
        {offsetof(ChunkHeader, version), 0x0003'0001},  // Not a chunk of records, so its data would go unchecked.
        {offsetof(ChunkHeader, offset), 4096},          // The chunk before it, again.
        {offsetof(ChunkHeader, offset), 8200},
        {offsetof(ChunkHeader, data_offset), 0},
        {offsetof(ChunkHeader, marker), 0},
    }));
    CAPTURE(at, word);
    const TemporaryFolder folder;
    const Verdict verdict = verify_files({folder.write("a.daq", file_with_forged_entry("{}", at, word))}, 1).front();
    CHECK(verdict.streams.front().records == 2);
    REQUIRE(verdict.damage.size() == 1);
    CHECK(verdict.damage.front().harmless);
    CHECK_THAT(verdict.damage.front().text, Contains("the index at byte 12288 is damaged"));
}

TEST_CASE("Recovery closes a cut event, even in a stream that is not described as one of events", "[hostile]") {
    const TemporaryFolder folder;
    const std::string description = R"({"streams": [)" + Stream{}.write().dump() + "]}";
    const std::string steps = fuzz::raw(FileBuilder::record) + fuzz::record_of({.kind = Kind::event_open}) +
                              fuzz::raw(FileBuilder::chunk, '\0');
    const auto copy = folder.path() / "copy.daq";
    recover_files({{folder.write("a.daq", FileBuilder::build(description, fuzz::Tape{steps})), copy, description}});
    const Verdict verdict = verify_files({copy}, 1).front();
    CHECK(verdict.streams.front().events == 1);
    CHECK(verdict.damage.empty());
}

TEST_CASE("A replay counts a gap of any length in a recording's sequence", "[hostile]") {
    static constexpr std::uint64_t half = 1ULL << 63U;
    const std::uint64_t gap = GENERATE(as<std::uint64_t>{}, 2, half - 1, half, half + 1);
    const bool goes_back = GENERATE(false, true);
    CAPTURE(gap, goes_back);
    Value stream = Stream{.groups = {{PacketFormat{}, {0}}}}.write();
    stream.add("module", "m");
    const std::string description = R"({"run": 1, "recorder": "disk", "part": 0, "streams": [)" + stream.dump() + "]}";
    std::string steps;
    for (const std::uint64_t sequence : {goes_back ? gap : 0, goes_back ? 0 : gap}) {
        steps += fuzz::raw(FileBuilder::record) + fuzz::record_of({.sequence = sequence}, "ab");
    }
    steps += fuzz::raw(FileBuilder::chunk, '\0', FileBuilder::index, FileBuilder::end);
    const TemporaryFolder folder;
    const auto path = folder.write("disk.0000.daq", FileBuilder::build(description, fuzz::Tape{steps}));
    TestBench bench{registry().at("file_reader"), Value::object({{"path", path.string()}}).dump()};
    bench.finish();
    CHECK(bench.status().sources.at(0).lost == gap - 1);
}

TEST_CASE("No topology or report beside a run's files keeps them from being read", "[hostile]") {
    const std::string recorder = GENERATE(R"({"inputs": 3})", R"({"inputs": [{}]})", R"({"inputs": [{"from": 3}]})",
                                          R"({"inputs": [{"from": "m", "sampling": 1, "sources": "all"}]})",
                                          R"({"inputs": ["m"], "settings": {"directory": [3]}})");
    const std::string report =
        GENERATE(std::string{"[]"}, R"({"files": [{"path": ")" + std::string(300, 'a') + R"(.daq"}]})");
    CAPTURE(recorder, report);
    const TemporaryFolder folder;
    (void)folder.write("topology.json", R"({"modules": {"m": {"replicas": "x"}, "disk": )" + recorder + "}}");
    (void)folder.write("report.json", report);
    // Its description is lost, so it is guessed from the topology.
    (void)folder.write("disk.0000.daq",
                       file_with_forged_entry("{}", offsetof(ChunkHeader, reserved), 0).replace(0, 16, 16, '\0'));
    const Catalog catalog{folder.path()};
    REQUIRE(catalog.modules().size() == 1);
    CHECK(catalog.tracks(catalog.modules().front()).size() == 1);
}

}  // namespace daqling::test
