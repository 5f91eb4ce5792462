#include "test/unit/fixtures.hpp"

namespace daqling::test {
namespace {

struct Packet {
    std::uint32_t source = 0;
    std::uint32_t counter = 0;
    Ticks time = 0;
};

constexpr const char* fields = R"("source": {"offset": 0, "bytes": 4}, "sequence": {"offset": 4, "bytes": 4},
                                  "timestamp": {"offset": 8, "bytes": 8}, "size": 16)";

/// Packets `first` to `end` - 1 of some sources, interleaved, 10 ticks apart.
std::vector<Packet> rows(const std::vector<SourceId>& sources, std::uint32_t first, std::uint32_t end) {
    std::vector<Packet> packets;
    for (std::uint32_t n = first; n < end; ++n) {
        for (const auto source : sources) {
            packets.push_back({source, n, 1000 + Ticks{n} * 10});
        }
    }
    return packets;
}

std::vector<Packet> operator+(std::vector<Packet> a, const std::vector<Packet>& b) {
    a.insert(a.end(), b.begin(), b.end());
    return a;
}

std::string file_of(const std::vector<Packet>& packets) {
    return {reinterpret_cast<const char*>(packets.data()), packets.size() * sizeof(Packet)};
}

std::unique_ptr<TestBench> play(const std::string& content, const std::string& more_settings = "", int span = 10) {
    const TemporaryFolder folder;
    auto bench = std::make_unique<TestBench>(
        registry().at("file_reader"), fmt::format(R"({{"path": "{}", "format": {{{}, "span": {}}}, {}}})",
                                                  folder.write("f", content).string(), fields, span, more_settings));
    bench->finish();
    return bench;
}

}  // namespace

TEST_CASE("Files joined with cat are merged by time", "[file_reader]") {
    // Long enough that the first part overflows its queues while the second is sought.
    const auto bench =
        play(file_of(rows({5, 3}, 0, 40'000) + rows({4}, 100, 300) + rows({9}, 0, 10) + rows({4}, 300, 400)));
    const auto fragments = bench->records(Kind::fragment);
    CHECK(fragments.size() == 80'310);
    CHECK(std::ranges::is_sorted(fragments, {}, [](const Header& h) { return std::pair{h.timestamp, h.source}; }));
    CHECK(keeps_its_watermarks(bench->records()));
    CHECK(bench->records(Kind::watermark).size() > 50);
    for (const auto& [id, source] : bench->status().sources) {
        CHECK(source.lost + source.duplicate + source.reordered + source.resyncs == 0);
    }
}

TEST_CASE("Each packet of a shuffled file comes out once and in its source's order", "[file_reader]") {
    for (std::uint64_t seed = 0; seed < 10; ++seed) {
        Dice dice{seed};
        std::vector<Packet> packets;
        std::vector<std::uint32_t> counts(1 + dice.below(300));
        while (packets.size() < 3000) {
            const auto source = static_cast<SourceId>(dice.below(counts.size()));
            const auto first = std::exchange(counts[source], counts[source] + 1 + dice.below(dice.one_in(9) ? 700 : 3));
            packets = std::move(packets) + rows({source}, first, counts[source]);
        }
        std::vector<std::uint32_t> seen(counts.size());
        bool in_order = true;
        for (const auto& fragment : play(file_of(packets))->records(Kind::fragment)) {
            const auto packet = fragment.items<Packet>().at(0);
            in_order = in_order && packet.source == fragment.source && packet.counter == seen.at(fragment.source)++;
        }
        REQUIRE(in_order);
        REQUIRE(seen == counts);
    }
}

TEST_CASE("A file that ends inside a packet gives its whole packets", "[file_reader]") {
    const auto whole = GENERATE(0U, 3U);
    const auto bench = play(file_of(rows({1}, 0, whole)) + std::string(GENERATE(1U, 15U), 'x'));
    CHECK(bench->records(Kind::fragment).size() == whole);
    CHECK(bench->status().count("malformed") == 1);
}

TEST_CASE("The watermark waits for a packet that is out of order", "[file_reader]") {
    auto packets = rows({1}, 0, 6000);
    for (std::size_t index = 3; index + 1 < packets.size(); index += 2) {
        std::swap(packets[index], packets[index + 1]);
    }
    const auto bench = play(file_of(packets));
    CHECK(keeps_its_watermarks(bench->records()));
    CHECK(bench->status().sources.at(1).reordered == 2998);
    CHECK(bench->status().sources.at(1).lost == 0);
}

TEST_CASE("One corrupt timestamp moves no watermark", "[file_reader]") {
    auto packets = rows({1, 2}, 0, 3000);
    const std::size_t corrupt = GENERATE(0U, 2U, 100U, 5998U);
    const int span = GENERATE(0, 10);
    packets[corrupt].time = corrupt == 2 ? GENERATE(0ULL, 1ULL << 60U) : 1ULL << 60U;
    const auto bench = play(file_of(packets), "", span);
    auto records = bench->records();
    const auto mistimed = std::erase_if(
        records, [&](const Header& h) { return h.has(flag::mistimed) && h.timestamp == packets[corrupt].time; });
    CHECK(mistimed + bench->status().count("malformed") == 1);
    CHECK(keeps_its_watermarks(records));
    CHECK(bench->records(Kind::watermark).back().timestamp > 25'000);
}

TEST_CASE("The reason for a hole comes before the watermark passes it", "[file_reader]") {
    auto reset = rows({1}, 8, 10);
    for (auto& packet : reset) {
        packet.time += 1005;
    }
    const auto bench = play(file_of(rows({1}, 0, 3) + rows({1}, 5, 8) + reset));
    const auto absences = bench->records(Kind::absence);
    CHECK(column(absences, &Header::timestamp) == Numbers{1030, 1080, 2105});
    CHECK(absences.at(0).items<Absence>()[0] == Absence::lost);
    CHECK(absences.at(1).items<Absence>()[0] == Absence::resync);
    CHECK(absences.at(2).items<Absence>()[0] == Absence::ended);
    CHECK(bench->status().sources.at(1).lost == 2);
}

TEST_CASE("A repeated file runs on in its headers only", "[file_reader]") {
    const auto bench = play(file_of(rows({1}, 7, 9)), R"("repeat": 3, "source_offset": 100)", GENERATE(0, 10));
    const auto fragments = bench->records(Kind::fragment);
    CHECK(column(fragments, &Header::sequence) == Numbers{7, 8, 9, 10, 11, 12});
    CHECK(column(fragments, &Header::timestamp) == Numbers{1070, 1080, 1090, 1100, 1110, 1120});
    CHECK(column(fragments, &Header::flags) == Numbers(6, 0));
    CHECK(column(bench->records(Kind::watermark), &Header::timestamp) == Numbers{1070, 1090, 1110});
    CHECK(fragments.back().source == 101);
    CHECK(fragments.back().payload == fragments.at(1).payload);
}

TEST_CASE("Repeating makes no hole in data that have none", "[file_reader]") {
    auto packets = rows({1}, 7, 11);
    std::swap(packets[0], packets[1]);
    CHECK(play(file_of(packets), R"("repeat": 2)")->status().sources.at(1).resyncs == 0);
    CHECK(play(file_of(rows({1}, 7, 11)), R"("repeat": 2)", 0)->records(Kind::absence).size() == 1);
}

TEST_CASE("A first packet from before the clock was set is mistimed", "[file_reader]") {
    const auto bench = play(file_of({{1, 0, 0}, {1, 1, 1ULL << 50U}, {1, 2, (1ULL << 50U) + 9}}), "", 0);
    CHECK(column(bench->records(Kind::fragment), &Header::flags) == Numbers{flag::mistimed, 0, 0});
}

TEST_CASE("An expected source that is absent or falls behind is silent", "[file_reader]") {
    const auto content = file_of(
        rows({1}, 0, 200) + GENERATE(rows({2}, 0, 10), rows({2}, 150, 200), rows({2}, 0, 10) + rows({2}, 180, 200)));
    CHECK(play(content, R"("max_lag": 1000)")->status().notes.empty());
    CHECK(play(content, R"("sources": [1, 2])")->status().notes.empty());
    const auto notes = play(content, R"("sources": [1, 2, 3], "max_lag": 1000)")->status().notes;
    REQUIRE(notes.size() == 2);
    CHECK_THAT(notes[0].text, Contains("source 3 is expected, but silent"));
    CHECK_THAT(notes[1].text, Contains("source 2 was silent"));
    CHECK(notes[1].effect == Effect::loss);
}

TEST_CASE("Sources that pause together are not silent", "[file_reader]") {
    CHECK(play(file_of(rows({1, 2}, 0, 10) + rows({1}, 499, 500) + rows({1, 2}, 500, 510)),
               R"("sources": [1, 2], "max_lag": 1000)")
              ->status()
              .notes.empty());
}

TEST_CASE("Sources that begin on either side of the clock's wrap are lined up", "[file_reader]") {
    const TemporaryFolder folder;
    const auto [packets, times] = GENERATE(table<std::vector<Packet>, Numbers>({
        {{{1, 0, 250}, {2, 0, 4}, {1, 1, 14}, {2, 1, 24}}, {250, 260, 270, 280}},
        {{{2, 0, 4}, {1, 0, 250}, {1, 1, 14}, {2, 1, 24}}, {250, 260, 270, 280}},
        // One that begins two turns late, and one that was joined on.
        {{{1, 0, 200}, {1, 1, 44}, {1, 2, 144}, {1, 3, 244}, {2, 0, 8}, {1, 4, 88}}, {200, 300, 400, 500, 520, 600}},
        {{{1, 0, 200}, {1, 1, 44}, {1, 2, 144}, {1, 3, 244}, {2, 0, 8}}, {200, 264, 300, 400, 500}},
    }));
    TestBench bench{registry().at("file_reader"), fmt::format(R"({{"path": "{}", "format": {{"size": 16,
        "source": {{"offset": 0, "bytes": 4}}, "timestamp": {{"offset": 8, "bytes": 1}}}}}})",
                                                              folder.write("f", file_of(packets)).string())};
    bench.finish();
    CHECK(column(bench.records(Kind::fragment), &Header::timestamp) == times);
}

TEST_CASE("The volume of a file bounds every window of its bursts", "[file_reader]") {
    Dice dice{3};
    std::vector<Packet> packets;
    for (Ticks time = 0; packets.size() < 2000; time += dice.one_in(300) ? 1'000'000 : dice.below(20)) {
        packets.push_back({1, static_cast<std::uint32_t>(packets.size()), time});
    }
    const auto volume = play(file_of(packets), "", 0)->spec().output.value_or(Stream{}).volume;
    for (const Ticks length : {1, 50, 3000, 2'000'000}) {
        double most = 0;
        for (auto first = packets.begin(); first != packets.end(); ++first) {
            const auto end = std::ranges::lower_bound(packets, first->time + length, {}, &Packet::time);
            most = std::max(most, static_cast<double>((end - first) * record_stride(sizeof(Packet))));
        }
        CHECK(volume.bytes_in(length) >= most);
        CHECK(volume.bytes_in(length) <= 4 * most);
    }
}

}  // namespace daqling::test
