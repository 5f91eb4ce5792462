#include <set>

#include "daqling_core/config/json.hpp"
#include "daqling_core/record/sequence_tracker.hpp"
#include "test/unit/fixtures.hpp"

namespace daqling::test {
namespace {

PacketFormat format_with(std::uint32_t counter_bits, std::uint32_t span = 0, std::uint32_t time_bits = 64) {
    PacketFormat format{.timestamp = {{.bytes = 8, .bits = time_bits}}, .span = span};
    if (counter_bits > 0) {
        format.sequence = {{.bytes = 8, .bits = counter_bits}};
    }
    return format;
}

/// What a reader would deliver and count.
struct Tracked {
    Tracked(const PacketFormat& format, const std::vector<std::pair<std::uint64_t, Ticks>>& packets) {
        SequenceTracker tracker{format};
        for (const auto& [counter, time] : packets) {
            const auto verdict = tracker.judge({0, counter, time});
            malformed += verdict.suspect_malformed ? 1 : 0;
            for (const auto& placement : {verdict.suspect, verdict.packet}) {
                if (placement) {
                    placements.push_back(*placement);
                    sequences.push_back(placement->sequence);
                    times.push_back(placement->timestamp);
                    lost += placement->lost;
                }
            }
        }
        malformed += tracker.has_suspect() ? 1 : 0;
    }

    [[nodiscard]] std::ptrdiff_t flagged(std::uint16_t flag) const {
        return std::ranges::count_if(placements, [&](const Placement& p) { return (p.flags & flag) != 0; });
    }

    std::vector<Placement> placements;
    Numbers sequences;
    Numbers times;
    std::int64_t lost = 0;
    int malformed = 0;
};

Tracked track(const PacketFormat& format, const Numbers& counters) {
    std::vector<std::pair<std::uint64_t, Ticks>> packets;
    packets.reserve(counters.size());
    for (const auto counter : counters) {
        packets.emplace_back(counter, 0);
    }
    return {format, packets};
}

}  // namespace

TEST_CASE("Fields are read in either byte order and summed", "[packets]") {
    const auto packet = std::as_bytes(std::span{"\x01\x02\x03\x04\x05\x06\x07\xA8\x09"}).first(9);
    const auto big = read_format(parse_json(R"({"byte_order": "big",
        "source": {"offset": 7, "bytes": 1, "shift": 4, "bits": 4}, "sequence": {"offset": 0, "bytes": 4},
        "timestamp": [{"offset": 0, "bytes": 1, "scale": 1000}, {"offset": 7, "bytes": 2}]})"));
    CHECK(big.header_bytes() == 9);
    CHECK(big.stamp(packet).source == 0xA);
    CHECK(big.stamp(packet).counter == 0x01020304);
    CHECK(big.stamp(packet).time == 1000 + 0xA809);
    auto little = big;
    little.big_endian = false;
    CHECK(little.stamp(packet).counter == 0x04030201);
    CHECK(little.stamp(packet).time == 1000 + 0x09A8);
}

TEST_CASE("Every preset reads back from what is written of it", "[packets]") {
    for (const auto* name : {"wibeth", "wib2", "tristan", "counter", "raw"}) {
        const auto format = read_format(name);
        CHECK(format.name == name);
        CHECK(read_format(parse_json(write_format(format).dump())) == format);
    }
}

TEST_CASE("A faulty format is refused with the key at fault", "[packets]") {
    const auto read = [](const char* text) { return read_format(parse_json(text)); };
    CHECK_THROWS_WITH(read(R"("wibeht")"), Contains(R"(Did you mean "wibeth")"));
    CHECK_THROWS_WITH(read(R"({"sequnce": {}})"), Contains(R"(Did you mean "sequence")"));
    CHECK_THROWS_WITH(read(R"({"source": {"offset": 0, "bytes": 9}})"), Contains(R"("bytes" must be at most 8)"));
    CHECK_THROWS_WITH(read(R"({"source": {"offset": 0, "bytes": 1, "shift": 4, "bits": 5}})"), Contains("at most 4"));
    CHECK_THROWS_WITH(read(R"({"source": {"offset": 8, "bytes": 1}, "size": 8})"), Contains("to hold the fields"));
    CHECK_THROWS_WITH(read(R"({"span": 8})"), Contains(R"(needs a "timestamp")"));
}

TEST_CASE("A counter is widened across its wrap", "[packets]") {
    CHECK(track(format_with(15), {32766, 32767, 0, 1}).sequences == Numbers{32766, 32767, 32768, 32769});
}

TEST_CASE("One wild counter is malformed and leaves the count unharmed", "[packets]") {
    const auto tracked = track(format_with(15), {30000, 5, 30002});
    CHECK(tracked.sequences == Numbers{30000, 30002});
    CHECK(tracked.malformed == 1);
    CHECK(tracked.lost == 1);
}

TEST_CASE("Loss and disorder and duplicates are told apart", "[packets]") {
    const auto tracked = track(format_with(32), {0, 1, 3, 2, 2, 5});
    CHECK(tracked.sequences.size() == 6);
    CHECK(tracked.lost == 1);
    CHECK(tracked.flagged(flag::reordered) == 1);
    CHECK(tracked.flagged(flag::duplicate) == 1);
    CHECK(track(format_with(32), {10, 11, 7}).lost == 2);
}

TEST_CASE("A confirmed jump is a loss or a resync by its size", "[packets]") {
    const auto format = format_with(32);
    CHECK(track(format, {0, 5000, 5001}).lost == 4999);
    for (const std::uint64_t to : {0U, 50'000'000U}) {
        const auto reset = track(format, {9000, to, to + 1});
        CHECK(reset.sequences == Numbers{9000, 9001, 9002});
        CHECK(reset.flagged(flag::resync) == 1);
        CHECK(reset.lost == 0);
    }
}

TEST_CASE("A counter with a step gives sequences in steps of one", "[packets]") {
    auto format = format_with(16);
    format.sequence_step = 4;
    CHECK(track(format, {65528, 65532, 0, 8}).sequences == Numbers{16382, 16383, 16384, 16386});
}

TEST_CASE("Time settles what a short counter cannot", "[packets]") {
    const auto format = format_with(12, 2048);
    SECTION("a gap longer than the counter's range") {
        CHECK(Tracked{format, {{0, 0}, {1, 4097 * 2048}, {2, 4098 * 2048}}}.lost == 4096);
    }
    SECTION("a jump in time alone is a resync") {
        const Tracked tracked{format, {{0, 0}, {1, 340 * 2048}, {2, 341 * 2048}}};
        CHECK(tracked.sequences == Numbers{0, 1, 2});
        CHECK(tracked.flagged(flag::resync) == 1);
    }
    SECTION("one corrupt timestamp is malformed") {
        const Tracked tracked{format, {{0, 0}, {1, 1ULL << 60U}, {2, 4096}}};
        CHECK(tracked.times == Numbers{0, 4096});
        CHECK(tracked.malformed == 1);
    }
    SECTION("a tick of jitter is no jump") { CHECK(Tracked{format, {{0, 0}, {1, 2049}, {2, 4096}}}.malformed == 0); }
    SECTION("it stands in for a missing counter") {
        CHECK(Tracked{format_with(0, 10), {{0, 500}, {0, 510}, {0, 540}}}.sequences == Numbers{0, 1, 4});
    }
    SECTION("a confirmed jump back is pointed out") {
        CHECK(Tracked{format, {{0, 8192}, {1, 10240}, {2, 5}, {3, 2053}}}.placements.at(2).time_went_back);
    }
}

TEST_CASE("A clock is widened across its wrap whatever one corrupt value says", "[packets]") {
    const Tracked tracked{format_with(32, 0, 8), {{0, 240}, {1, 250}, {2, 110}, {3, 4}, {4, 14}}};
    CHECK(tracked.times == Numbers{240, 250, 366, 260, 270});
    CHECK(tracked.placements.at(3).mistimed_before == 1);
    CHECK(std::ranges::none_of(tracked.placements, &Placement::time_went_back));
}

TEST_CASE("The accounts of a source balance under any mix of faults", "[packets]") {
    for (std::uint64_t seed = 0; seed < 50; ++seed) {
        Dice dice{seed};
        Numbers sent;
        for (std::uint64_t sequence = 3000; sequence < 9000; sequence += dice.one_in(30) ? 1 + dice.below(40) : 1) {
            sent.insert(sent.end(), dice.one_in(40) ? 2 : 1, sequence);
            if (sent.size() > 6 && dice.one_in(20)) {
                std::swap(sent.back(), sent[sent.size() - 1 - dice.below(5)]);
            }
        }
        Numbers counters = sent;
        for (auto& counter : counters) {
            counter %= 4096;
        }
        const auto tracked = track(format_with(12), counters);
        const std::set<std::uint64_t> distinct{sent.begin(), sent.end()};
        REQUIRE(tracked.sequences == sent);
        REQUIRE(tracked.flagged(flag::duplicate) == std::ssize(sent) - std::ssize(distinct));
        REQUIRE(tracked.lost ==
                static_cast<std::int64_t>(*distinct.rbegin() - *distinct.begin() + 1 - distinct.size()));
    }
}

}  // namespace daqling::test
