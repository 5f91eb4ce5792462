#include <numeric>

#include "daqling_core/config/document.hpp"
#include "daqling_core/storage/run_file_reader.hpp"
#include "modules/recorder/fill_forecast.hpp"
#include "test/unit/fixtures.hpp"

namespace daqling::test {
namespace {

struct Stored {
    bool continues = false;
    std::uint64_t bytes = 0;
    std::array<std::vector<Header>, 3> streams;

    [[nodiscard]] Numbers sequences(Kind kind = Kind::fragment, std::size_t stream = 0) const {
        Numbers found;
        for (const auto& record : streams.at(stream)) {
            if (record.kind == kind) {
                found.push_back(record.sequence);
            }
        }
        return found;
    }
};

Stored read_file(const std::filesystem::path& path, std::size_t part) {
    RunFileReader reader{path};
    Diagnostics diagnostics;
    const Value description = parse_document(reader.description(), {}, diagnostics);
    CHECK(description.at("part").as_integer<std::size_t>() == part);
    Stored file{description.at("continues").as_bool(), file_size(path)};
    while (const auto chunk = reader.next()) {
        std::vector<std::byte> data(chunk->data_bytes);
        reader.read(*chunk, data);
        for (std::size_t at = 0; at < data.size(); at += Record::at(&data[at]).bytes().size()) {
            file.streams.at(chunk->stream).push_back(Record::at(&data[at]));
        }
    }
    return file;
}

Numbers from_to(std::uint64_t first, std::uint64_t end) {
    Numbers numbers(end - first);
    std::iota(numbers.begin(), numbers.end(), first);
    return numbers;
}

const Stream spans_of_ten{.groups = {{PacketFormat{.span = 10}, {0}}}, .max_payload = 4096};
const Stream any_events{.content = Content::events, .max_payload = 4096};

struct Rig {
    explicit Rig(const std::string& settings, const std::vector<Stream>& inputs = {spans_of_ten})
        : bench{registry().at("recorder"), settings, inputs, folder.path()} {}

    /// Fragment n covers the ticks from 10 n.
    void feed(std::uint64_t end, std::size_t bytes = 8) {
        const std::vector<std::byte> payload(bytes);
        for (; fed < end; ++fed) {
            bench.input().write({.span = 10, .sequence = fed, .timestamp = 10 * fed}, payload);
            bench.input().watermark(10 * fed + 10);
            if (fed % 64 == 0) {
                make_room();
            }
        }
        bench.run();
    }

    /// The bench does not wait for a disk.
    void make_room(std::size_t input = 0) {
        REQUIRE(eventually([&] {
            bench.run();
            return bench.input(input).has_room(512U << 10U);
        }));
    }

    [[nodiscard]] std::filesystem::path path(std::size_t part) const {
        return folder.path() / fmt::format("recorder.{:04}.daq", part);
    }

    std::vector<Stored> finish() {
        bench.finish();
        std::vector<Stored> files;
        while (exists(path(files.size()))) {
            files.push_back(read_file(path(files.size()), files.size()));
        }
        const auto status = bench.status();
        CHECK(status.count("files") == files.size());
        CHECK(status.count("records_in") ==
              status.count("recorded") + status.count("not_recorded") + status.count("overrun"));
        return files;
    }

    TemporaryFolder folder;
    TestBench bench;
    std::uint64_t fed = 0;
};

}  // namespace

TEST_CASE("Files of records rotate by count, and none is left empty", "[recorder]") {
    Rig rig{R"({"max_file_events": 10})"};
    rig.feed(30);
    const auto files = rig.finish();
    REQUIRE(files.size() == 3);
    for (std::size_t part = 0; part < 3; ++part) {
        CHECK(files[part].sequences() == from_to(10 * part, 10 * part + 10));
        CHECK(files[part].continues);
    }
}

TEST_CASE("Files of records come close to their size, and never pass it", "[recorder]") {
    const std::uint64_t limit = GENERATE(100'000U, 2'500'000U);
    Rig rig{fmt::format(R"({{"max_file_size": {}}})", limit)};
    rig.feed(limit / 300, 1000);
    const auto files = rig.finish();
    Numbers all;
    std::uint64_t bytes = 0;
    for (const auto& file : files) {
        CHECK(file.bytes <= limit);
        CHECK((file.bytes > limit - 40'000 || &file == &files.back()));
        std::ranges::copy(file.sequences(), std::back_inserter(all));
        bytes += file.bytes;
    }
    CHECK(all == from_to(0, rig.fed));
    CHECK(rig.bench.status().count("file_bytes") == bytes);
}

TEST_CASE("Each burst gets a file, though one input is ahead or has nothing", "[recorder]") {
    Rig rig{R"({"max_file_gap": 100})", {any_events, any_events}};
    const auto give = [&](std::size_t input, std::uint64_t number, Ticks time) {
        rig.bench.input(input).open_event(number, time, {});
        rig.bench.input(input).close_event(number, time, {});
        rig.bench.run();
    };
    give(0, 0, 1000);
    give(0, 2, 1150);  // Only the other input shows that there is no gap before this one.
    give(0, 4, 2000);
    give(1, 1, 1050);
    give(1, 3, 1250);
    give(1, 5, 2010);
    give(0, 6, 3000);
    CHECK(rig.bench.status().count("file_events") == 6);
    rig.bench.advance_clock(std::chrono::seconds{5});
    rig.bench.run();
    CHECK(rig.bench.status().count("file_events") == 7);
    const auto files = rig.finish();
    REQUIRE(files.size() == 3);
    CHECK(files[0].sequences(Kind::event_open, 0) == Numbers{0, 2});
    CHECK(files[0].sequences(Kind::event_open, 1) == Numbers{1, 3});
    CHECK(files[1].sequences(Kind::event_open, 0) == Numbers{4});
    CHECK(files[1].sequences(Kind::event_open, 1) == Numbers{5});
    CHECK(files[2].sequences(Kind::event_open, 0) == Numbers{6});
}

TEST_CASE("A file is closed on time, also when nothing more comes", "[recorder]") {
    Rig rig{R"({"max_file_duration": "1 min"})"};
    rig.bench.advance_clock(std::chrono::minutes{5});
    rig.feed(3);
    rig.bench.advance_clock(std::chrono::seconds{59});
    rig.feed(5);
    rig.bench.advance_clock(std::chrono::seconds{1});
    rig.bench.run();
    CHECK(eventually([&] { return exists(rig.path(0)); }));
    rig.feed(7);
    const auto files = rig.finish();
    REQUIRE(files.size() == 2);
    CHECK(files[0].sequences() == from_to(0, 5));
    CHECK(files[1].sequences() == from_to(5, 7));
}

TEST_CASE("No file ends inside an event of any input, however they interleave", "[recorder]") {
    const auto seed = GENERATE(range(0U, 4U));
    Dice dice{seed};
    Rig rig{seed % 2 == 0 ? R"({"max_file_events": 7})" : R"({"max_file_size": "80kB"})",
            {any_events, any_events, spans_of_ten}};
    std::array<std::uint64_t, 3> made{};
    std::array<std::uint64_t, 2> number{};
    const std::vector<std::byte> payload(2000);
    for (std::size_t input = 0; input < 2; ++input) {
        rig.bench.input(input).open_event(0, 0, {});
    }
    // One of the two is always in the middle of an event.
    for (int turn = 0; turn < 600; ++turn) {
        const auto input = dice.below(3);
        rig.bench.input(input).write({.sequence = made.at(input)++}, payload);
        if (input < 2 && dice.one_in(input == 0 ? 3 : 40)) {
            rig.bench.input(input).close_event(number.at(input), 0, {});
            rig.bench.input(input).open_event(++number.at(input), 0, {});
        }
        if (dice.one_in(4)) {
            rig.bench.run();
        }
    }
    for (std::size_t input = 0; input < 2; ++input) {
        rig.bench.input(input).close_event(number.at(input), 0, {});
    }
    const auto files = rig.finish();
    CHECK(files.size() > 5);
    for (std::size_t input = 0; input < 3; ++input) {
        Numbers all;
        for (const auto& file : files) {
            REQUIRE(file.sequences(Kind::event_open, input) == file.sequences(Kind::event_close, input));
            std::ranges::copy(file.sequences(Kind::fragment, input), std::back_inserter(all));
        }
        CHECK(all == from_to(0, made.at(input)));
    }
    for (std::size_t part = 0; seed % 2 == 0 && part + 1 < files.size(); ++part) {
        CHECK(files[part].sequences(Kind::event_open, 0).size() + files[part].sequences(Kind::event_open, 1).size() ==
              7);
    }
}

TEST_CASE("A command records from its history to the end of its duration", "[recorder]") {
    Rig rig{R"({"mode": "on_command", "history": 200})"};
    const auto record = [&](const char* arguments) { return rig.bench.send("record", arguments); };
    rig.feed(100);
    CHECK(rig.bench.held_bytes() < 21 * (record_stride(8) + record_stride(0)));
    std::vector<std::pair<Numbers, bool>> expected;

    SECTION("without one, there is no file") {}
    SECTION("twice, and each file is closed when its time is over") {
        CHECK_THAT(record(R"({"duration": 100})"), Contains("from tick 800 to 1100"));
        rig.feed(110);
        CHECK(eventually([&] { return exists(rig.path(0)); }));
        rig.feed(200);
        record(R"({"duration": 0})");
        expected = {{from_to(80, 110), false}, {from_to(180, 200), false}};
    }
    SECTION("a second takes over from the first, and nothing is recorded twice") {
        record(R"({"duration": 500})");
        rig.feed(120);
        CHECK_THAT(record(R"({"duration": 100})"), Contains("left to the last recording"));
        expected = {{from_to(80, 120), false}, {from_to(120, 150), true}};
    }
    SECTION("from a start that is to come, which does not keep another from going first") {
        record(R"({"start": 2005, "duration": 100})");
        record(R"({"duration": 10})");
        rig.feed(211);
        CHECK(eventually([&] { return exists(rig.path(1)); }));
        expected = {{from_to(80, 101), false}, {from_to(200, 211), false}};
    }
    SECTION("from a start that is past, as far as it is held") {
        CHECK_THROWS_WITH(record(R"({"start": 0, "duration": 800})"), Contains("nothing before tick 800"));
        CHECK_THAT(record(R"({"start": 700, "duration": 150})"), Contains("no longer held"));
        expected = {{from_to(80, 85), false}};
    }
    SECTION("until it is stopped") {
        record(R"({"duration": "100s"})");
        record(R"({"start": "200s", "duration": 10})");
        rig.feed(130);
        rig.bench.send("stop_recording");
        CHECK(rig.bench.send("stop_recording") == "Was not recording.");
        expected = {{from_to(80, 130), false}};
    }
    SECTION("or until the run ends") {
        record(R"({"duration": "100s"})");
        expected = {{from_to(80, 300), false}};
    }
    rig.feed(300);
    std::vector<std::pair<Numbers, bool>> found;
    for (const auto& file : rig.finish()) {
        found.emplace_back(file.sequences(), file.continues);
    }
    CHECK(found == expected);
}

TEST_CASE("A recording waits for a source that lags, and takes events whole", "[recorder]") {
    Rig rig{R"({"mode": "on_command"})", {spans_of_ten, any_events}};
    CHECK_THAT(rig.bench.send("record", R"({"start": 100, "duration": 100})"), Contains("No data have come"));
    std::uint64_t sequence = 0;
    for (const Ticks time : Numbers{50, 100, 250, 150, 260, 270}) {
        rig.bench.input(0).write({.sequence = sequence, .timestamp = time}, {});
        rig.bench.input(1).open_event(sequence, 60 * sequence, {});
        rig.bench.input(1).write({.sequence = sequence, .timestamp = 0}, {});
        rig.bench.run();
        rig.bench.input(1).close_event(sequence++, 0, {});
    }
    const auto files = rig.finish();
    REQUIRE(files.size() == 1);
    CHECK(files[0].sequences() == Numbers{1, 2, 3});
    for (const Kind kind : {Kind::event_open, Kind::fragment, Kind::event_close}) {
        CHECK(files[0].sequences(kind, 1) == Numbers{2, 3});
    }
}

TEST_CASE("A history that the ring cannot hold gives way, and says what to set", "[recorder]") {
    Rig rig{R"({"mode": "on_command", "history": 1e6})"};
    rig.feed(3000, 4000);
    REQUIRE(rig.bench.status().alarms.size() == 1);
    CHECK_THAT(rig.bench.status().alarms[0].text, Contains(R"(Set "ring" of "input0" to 5)"));
    CHECK_THAT(rig.bench.send("record", R"({"duration": 0})"), Contains("no longer held"));
    const Numbers held = rig.finish().at(0).sequences();
    CHECK(held.size() > 700);
    CHECK(held == from_to(3000 - held.size(), 3000));
}

TEST_CASE("The plan leaves room for the history of a known rate", "[recorder]") {
    Stream stream = spans_of_ten;
    stream.volume.bytes_per_tick = 1000;
    ModuleSpec spec{.inputs = {{.stream = stream, .cursor = 0}}};
    const Value given = Value::object({{"mode", "on_command"}, {"history", "1ms"}});
    Diagnostics diagnostics;
    Planner planner{spec, given};
    const ModuleType& type = registry().at("recorder");
    type.plan(type.read_settings(given, "disk", diagnostics), planner);
    CHECK(planner.demands().at(0).bytes > 1'100'000'000);
}

TEST_CASE("The recorder refuses what it cannot do", "[recorder]") {
    CHECK_THROWS_WITH(Rig{R"({"history": "1s"})"}, Contains("on_command"));
    const TemporaryFolder folder;
    CHECK_THROWS_WITH(
        (TestBench{registry().at("recorder"), R"({"min_free_space": 1e18})", {spans_of_ten}, folder.path()}),
        Contains("does not start") && Contains(folder.path().string()));
    CHECK_THROWS_WITH(Rig{"{}"}.bench.send("record", R"({"duration": 1})"), Contains("records all the time"));
    CHECK_THROWS_WITH(Rig{R"({"mode": "on_command"})"}.bench.send("record", R"({"duration": 0})"), Contains("nothing"));
    CHECK_THROWS_WITH((Rig{R"({"mode": "on_command"})", {spans_of_ten, Stream{.clock_hz = 5}}}), Contains("clocks"));
}

TEST_CASE("The time until full follows the recent pace, whoever fills the disk", "[recorder]") {
    FillForecast forecast;
    const auto at = [](int second) { return Clock::time_point{} + std::chrono::seconds{second}; };
    CHECK(forecast.seconds_left(at(0), 1000, 0) == FillForecast::most_seconds);
    CHECK(forecast.seconds_left(at(1), 990, 10) == 99);
    CHECK(forecast.seconds_left(at(2), 800, 20) == 8);
    for (int second = 3; second < 13; ++second) {
        forecast.seconds_left(at(second), 800, 20);
    }
    CHECK(forecast.seconds_left(at(13), 800, 20) == FillForecast::most_seconds);
}

}  // namespace daqling::test
