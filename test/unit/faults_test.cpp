#include <map>

#include "daqling_core/record/sequence_tracker.hpp"
#include "test/unit/fixtures.hpp"

namespace daqling::test {
namespace {

/// What a reader makes of an emulator's packets. It looks only at their bytes.
struct ReadersView {
    std::map<SourceId, Numbers> accounts;    ///< Received, lost, duplicate, reordered, resyncs.
    std::map<SourceId, Numbers> placements;  ///< The sequence and the flags of each packet.
    std::map<SourceId, std::uint64_t> last;
    Numbers totals = Numbers(5);
    std::uint64_t malformed = 0;

    ReadersView(const TestBench& bench, std::size_t packet_bytes) {
        const PacketFormat format = bench.spec().output.value_or(Stream{}).groups.at(0).format;
        std::map<SourceId, SequenceTracker> trackers;
        for (const auto& record : bench.records()) {
            if (record.is_data() && record.payload.size() != packet_bytes) {
                ++malformed;
            } else if (record.is_data()) {
                const auto stamp = format.stamp(record.payload);
                const auto verdict = trackers.try_emplace(stamp.source, format).first->second.judge(stamp);
                malformed += verdict.suspect_malformed ? 1 : 0;
                count(stamp.source, verdict.suspect);
                count(stamp.source, verdict.packet);
            }
        }
        for (const auto& [id, tracker] : trackers) {
            malformed += tracker.has_suspect() ? 1 : 0;
        }
    }

    void count(SourceId source, const std::optional<Placement>& packet) {
        if (!packet) {
            return;
        }
        const Header header{.flags = packet->flags};
        const Numbers adds{1, static_cast<std::uint64_t>(packet->lost), header.has(flag::duplicate),
                           header.has(flag::reordered), header.has(flag::resync)};
        Numbers& account = accounts.try_emplace(source, adds.size()).first->second;
        for (std::size_t index = 0; index < adds.size(); ++index) {
            account[index] += adds[index];
            totals[index] += adds[index];
        }
        placements[source].insert(placements[source].end(), {packet->sequence, packet->flags});
        last[source] = std::max(last[source], packet->sequence);
    }
};

std::size_t bytes_of_format(const std::string& format) { return format == "wibeth" ? 7200 : 40; }

TestBench emulator(const std::string& format, std::uint64_t seed, const std::string& more) {
    return {registry().at("emulator"), fmt::format(R"({{"format": "{}", "size": {}, "seed": {}, "noise": 0, {}}})",
                                                   format, bytes_of_format(format), seed, more)};
}

void check_own_accounts(const TestBench& bench, const ReadersView& reading) {
    const auto status = bench.status();
    for (const auto& [id, source] : status.sources) {
        CHECK(Numbers{source.received, source.lost, source.duplicate, source.reordered, source.resyncs} ==
              reading.accounts.at(id));
    }
    CHECK(status.count("malformed") == reading.malformed);
    CHECK(status.count("records_out") == reading.totals[0] + status.count("malformed_out"));
    CHECK(keeps_its_watermarks([&] {
        std::vector<StoredRecord> timed;
        for (const auto& record : bench.records()) {
            if (!record.has(flag::mistimed)) {
                timed.push_back({record, {}});
            }
        }
        return timed;
    }()));
}

void check_exact_agreement(const TestBench& bench, const ReadersView& reading) {
    check_own_accounts(bench, reading);
    const auto status = bench.status();
    const auto injected = [&](const std::string& fault) { return status.count("injected_" + fault); };
    CHECK(Numbers{reading.totals.begin() + 1, reading.totals.end()} ==
          Numbers{injected("drop") + injected("truncate") + injected("silence"), injected("duplicate"),
                  injected("reorder"), injected("reset")});
    CHECK(reading.malformed == injected("truncate"));
    std::map<SourceId, Numbers> placements;
    for (const auto& record : bench.records()) {
        if (record.is_data() && !record.has(flag::mistimed)) {
            placements[record.source].insert(placements[record.source].end(), {record.sequence, record.flags});
        }
    }
    CHECK((placements == reading.placements));
}

std::string random_faults(Dice& dice) {
    std::string faults = fmt::format(R"("silence_length": {})", Numbers{1, 2, 3, 40, 1023, 1024, 1500}[dice.below(7)]);
    for (const auto* name : {"drop", "duplicate", "reorder", "truncate", "silence", "reset"}) {
        faults += fmt::format(R"(, "{}": {})", name, std::array{0.0, 0.002, 0.16}.at(dice.below(3)));
    }
    return fmt::format(R"("faults": {{{}}})", faults);
}

}  // namespace

TEST_CASE("A reader counts every random fault exactly", "[faults]") {
    const std::string format = GENERATE("wibeth", "counter");
    std::map<std::string, std::uint64_t> injected;
    for (std::uint64_t seed = 0; seed < 40; ++seed) {
        Dice dice{seed};
        const auto count = 1 + dice.below(seed % 2 == 0 ? 20 : 5000);
        const auto settings =
            fmt::format(R"("sources": 2, "rate": "max", "count": {}, {})", count, random_faults(dice));
        CAPTURE(format, seed, settings);
        auto bench = emulator(format, seed, settings);
        bench.finish();
        const ReadersView reading{bench, bytes_of_format(format)};
        check_exact_agreement(bench, reading);
        for (const auto& [id, account] : reading.accounts) {
            CHECK(account[0] - account[2] + account[1] == count);
        }
        for (const auto& counter : bench.status().counters) {
            injected[counter.name] += counter.value;
        }
    }
    for (const std::string fault : {"drop", "duplicate", "reorder", "truncate", "silence", "reset"}) {
        CHECK(injected["injected_" + fault] > 10);
    }
}

TEST_CASE("A stop hides no fault, and all sources end on the same sequence", "[faults]") {
    const std::string format = GENERATE("wibeth", "counter");
    for (std::uint64_t seed = 0; seed < 60; ++seed) {
        Dice dice{seed};
        const auto settings = R"("sources": 3, "rate": "1kHz", )" + random_faults(dice);
        CAPTURE(format, seed, settings);
        auto bench = emulator(format, seed, settings);
        bench.advance_clock(std::chrono::milliseconds{dice.below(seed % 4 == 0 ? 1300 : 30)});
        bench.run();
        bench.stop();
        const ReadersView reading{bench, bytes_of_format(format)};
        check_exact_agreement(bench, reading);
        CHECK(Numbers{reading.last.at(1), reading.last.at(2)} == Numbers(2, reading.last.at(0)));
    }
}

TEST_CASE("No random reset falls where a reader could not tell it", "[faults]") {
    auto counter = emulator("counter", 1, R"("rate": "max", "count": 3000, "faults": {"reset": 1})");
    counter.finish();
    Numbers resyncs;
    for (const auto& record : counter.records(Kind::fragment)) {
        if (record.has(flag::resync)) {
            resyncs.push_back(record.sequence);
        }
    }
    CHECK(resyncs == Numbers{1026, 2052});

    // The first packet that is free of the listed faults is the one on which the counter wraps.
    auto wibeth = emulator("wibeth", 1, R"("rate": "max", "count": 4100,
                                           "faults": {"reset": 1, "silence": [2], "silence_length": 4092})");
    wibeth.finish();
    check_exact_agreement(wibeth, ReadersView{wibeth, bytes_of_format("wibeth")});
    CHECK(wibeth.status().count("injected_reset") == 1);
}

TEST_CASE("Listed faults keep the accounts however they collide", "[faults]") {
    const std::string format = GENERATE("wibeth", "counter");
    for (std::uint64_t seed = 0; seed < 150; ++seed) {
        Dice dice{seed};
        const std::uint64_t first = format == "counter" && dice.one_in(2) ? 1020 : 0;
        std::string faults = fmt::format(R"("silence_length": {})", 1 + dice.below(5));
        for (const auto* name : {"drop", "duplicate", "reorder", "truncate", "silence", "reset"}) {
            faults += fmt::format(R"(, "{}": [{}, {}])", name, first + dice.below(30), first + dice.below(30));
        }
        CAPTURE(format, faults);
        auto bench =
            emulator(format, seed, fmt::format(R"("rate": 1000, "count": {}, "faults": {{{}}})", first + 25, faults));
        while (!bench.run()) {
            bench.advance_clock(std::chrono::milliseconds{1});
        }
        check_own_accounts(bench, ReadersView{bench, bytes_of_format(format)});
    }
}

TEST_CASE("Listed faults fall on their packets, and only in the chosen sources", "[faults]") {
    auto bench = emulator("counter", 1, R"("sources": 2, "source_offset": 10, "rate": "max", "count": 14, "faults": {
        "drop": [1], "duplicate": [3], "reorder": [5], "silence": [9], "silence_length": 3, "sources": [1]})");
    bench.finish();
    std::map<SourceId, Numbers> sequences;
    for (const auto& record : bench.records(Kind::fragment)) {
        sequences[record.source].push_back(record.sequence);
    }
    CHECK(sequences[10].size() == 14);
    CHECK(sequences[11] == Numbers{0, 2, 3, 3, 4, 6, 5, 7, 8, 12, 13});
    const auto absences = bench.records(Kind::absence);
    CHECK(column(absences, &Header::source) == Numbers{11, 10, 11});
    CHECK(column(absences, &Header::timestamp) == Numbers{8001, 13001, 13001});
    CHECK(absences.front().items<Absence>().front() == Absence::silent);
}

TEST_CASE("The seed alone decides the faults", "[faults]") {
    const auto make = [](std::uint64_t seed, const char* rate) {
        auto bench = emulator("counter", seed,
                              fmt::format(R"("sources": 2, "count": 300, "rate": "{}", "faults":
            {{"drop": 0.05, "duplicate": 0.05, "reorder": 0.05, "truncate": 0.05}})",
                                          rate));
        while (!bench.run()) {
            bench.advance_clock(std::chrono::milliseconds{3});
        }
        const auto fragments = bench.records(Kind::fragment);
        return std::vector{column(fragments, &Header::sequence), column(fragments, &Header::size)};
    };
    CHECK(make(1, "max") == make(1, "1kHz"));
    CHECK(make(1, "max") != make(2, "max"));
}

}  // namespace daqling::test
