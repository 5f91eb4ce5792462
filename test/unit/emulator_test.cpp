#include "test/unit/fixtures.hpp"

namespace daqling::test {

TEST_CASE("Emulated packets say what their records say", "[emulator]") {
    const std::string name = GENERATE("wibeth", "counter");
    TestBench bench{registry().at("emulator"),
                    fmt::format(R"({{"format": "{}", "sources": [0, 1003], "source_offset": 200000, "count": 5,
                                     "rate": "max", "start": 77}})",
                                name)};
    bench.finish();
    const auto format = read_format(name);
    const auto fragments = bench.records(Kind::fragment);
    REQUIRE(fragments.size() == 10);
    CHECK(fragments.front().timestamp == 77);
    CHECK(fragments.back().source == 201003);
    for (const auto& fragment : fragments) {
        const auto stamp = format.stamp(fragment.payload);
        CHECK(Numbers{stamp.source, stamp.counter, stamp.time} ==
              Numbers{fragment.source, fragment.sequence, fragment.timestamp});
    }
}

TEST_CASE("An emulator keeps its rate and ends all sources on the same sequence", "[emulator]") {
    TestBench bench{registry().at("emulator"), R"({"sources": 3, "rate": "1kHz", "size": 37})"};
    bench.run();
    CHECK(bench.records(Kind::fragment).size() == 3);
    bench.advance_clock(std::chrono::microseconds{99'500});
    bench.run();
    bench.stop();
    CHECK(bench.records(Kind::fragment).size() == 300);
    CHECK(bench.records(Kind::fragment).back().timestamp == 99'000'000);
    for (const auto& [id, source] : bench.status().sources) {
        CHECK(source.received == 100);
    }
    CHECK(keeps_its_watermarks(bench.records()));
    CHECK(bench.records(Kind::watermark).back().timestamp == 99'000'001);
}

TEST_CASE("An emulator is quiet between its bursts", "[emulator]") {
    TestBench bench{registry().at("emulator"),
                    R"({"rate": "1kHz", "spill_length": "3ms", "spill_gap": "7ms", "spills": 2})"};
    bench.advance_clock(std::chrono::microseconds{9'500});
    bench.run();
    CHECK(bench.records(Kind::fragment).size() == 3);
    bench.advance_clock(std::chrono::milliseconds{1});
    bench.run();
    CHECK(bench.records(Kind::fragment).size() == 4);
    bench.advance_clock(std::chrono::seconds{1});
    CHECK(bench.run());
    Numbers milliseconds;
    for (const auto& fragment : bench.records(Kind::fragment)) {
        milliseconds.push_back(fragment.timestamp / 1'000'000);
    }
    CHECK(milliseconds == Numbers{0, 1, 2, 10, 11, 12});
    CHECK(keeps_its_watermarks(bench.records()));
}

TEST_CASE("The seed alone decides what an emulator makes", "[emulator]") {
    const auto make = [](int seed, const char* rate) {
        TestBench bench{
            registry().at("emulator"),
            fmt::format(R"({{"format": "wibeth", "count": 40, "tracks": "5kHz", "seed": {}, "rate": "{}"}})", seed,
                        rate)};
        while (!bench.run()) {
            bench.advance_clock(std::chrono::milliseconds{3});
        }
        std::string bytes;
        for (const auto& fragment : bench.records(Kind::fragment)) {
            bytes.append(reinterpret_cast<const char*>(fragment.payload.data()), fragment.payload.size());
        }
        return std::hash<std::string>{}(bytes);
    };
    CHECK(make(1, "max") == make(1, "1kHz"));
    CHECK(make(1, "max") != make(2, "max"));
}

}  // namespace daqling::test
