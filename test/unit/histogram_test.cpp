#include <hwy/targets.h>

#include <map>
#include <numeric>

#include "modules/histogram/sweep.hpp"
#include "test/unit/fixtures.hpp"

namespace daqling::test {
namespace {

using histogram::Cell;
using histogram::CountTable;
using histogram::EntryLayout;
using histogram::PieceHeader;
using histogram::Tally;
using CellCounts = std::map<std::uint64_t, std::uint64_t>;

/// Entries that are one 32-bit number each, which is their cell.
EntryLayout layout_of_cells(std::uint32_t cells) {
    return {.entry_size = 4, .value = {{.bytes = 4, .bits = 32}}, .high = cells};
}

std::string settings_for_cells(std::uint32_t cells, std::string_view more = "") {
    return fmt::format(R"({{"layout": {}, "channels": 1, "bins": {}{}}})", layout_of_cells(cells).write().dump(), cells,
                       more);
}

void write_cells(TestBench& bench, const std::vector<Cell>& cells, Header header = {}) {
    bench.input().write(header, std::as_bytes(std::span{cells}));
}

CellCounts counts_in(CountTable& table, Tally& tally) {
    CellCounts counts;
    histogram::Sweep sweep{table, tally};
    for (sweep.begin(); sweep.is_under_way();) {
        const auto piece = sweep.next();
        const std::uint32_t* stored = piece.counts.data();
        for (std::size_t at = 0, size = piece.counts.size(); at < size; ++at) {
            if (stored[at] != 0) {
                counts[piece.first + at] = stored[at];
            }
        }
    }
    return counts;
}

PieceHeader header_of_piece(const StoredRecord& record) { return record.items<PieceHeader>().front(); }

CellCounts counts_written(const TestBench& bench, std::uint32_t snapshot) {
    CellCounts counts;
    for (const auto& record : bench.records(Kind::histogram)) {
        const PieceHeader piece = header_of_piece(record);
        const std::byte* stored = record.payload.data() + sizeof piece;
        for (std::size_t index = 0; piece.snapshot == snapshot && index < piece.stored; ++index) {
            std::uint32_t count = 0;
            auto place = static_cast<std::uint16_t>(index);
            std::memcpy(&count, stored + index * piece.count_bytes, piece.count_bytes);
            if (piece.stored < piece.cells) {
                std::memcpy(&place, stored + std::size_t{piece.stored} * piece.count_bytes + 2 * index, 2);
            }
            if (count != 0) {
                counts[piece.first_cell + place] = count;
            }
        }
    }
    return counts;
}

FieldSum random_field(Dice& dice, std::uint32_t entry_size, std::uint32_t most_bits) {
    const auto below = [&](std::uint32_t count) { return static_cast<std::uint32_t>(dice.below(count)); };
    Field field{.bytes = 1 + below(std::min(entry_size, 4U))};
    field.offset = below(entry_size - field.bytes + 1);
    field.shift = dice.one_in(2) ? 0 : below(8 * field.bytes);
    field.bits = std::min(8 * field.bytes - field.shift, dice.one_in(8) ? 32 : most_bits);
    return {field};
}

EntryLayout random_entry_layout(Dice& dice) {
    const auto size = static_cast<std::uint32_t>(dice.one_in(2) ? 16 : 4 + dice.below(30));
    EntryLayout layout{.big_endian = dice.one_in(2),
                       .entry_size = size,
                       .channel = dice.one_in(5) ? FieldSum{} : random_field(dice, size, 6),
                       .category = dice.one_in(5) ? FieldSum{} : random_field(dice, size, 3),
                       .value = random_field(dice, size, 32)};
    const std::uint64_t limit = histogram::limit_of(layout.value).value_or(0);
    layout.low = dice.one_in(2) ? 0 : dice.below(limit / 2);
    layout.high = layout.low + (dice.one_in(2) ? limit : limit / 2);
    return layout;
}

}  // namespace

TEST_CASE("Every SIMD target finds the cells that the definition gives", "[histogram]") {
    for (const auto target : hwy::SupportedAndGeneratedTargets()) {
        hwy::SetSupportedTargetsForTest(target);
        Dice dice{7};
        std::size_t by_vector = 0;
        std::size_t in_table = 0;
        for (int round = 0; round < 300; ++round) {
            const EntryLayout layout = random_entry_layout(dice);
            const std::size_t size = layout.entry_size;
            const auto bins = static_cast<std::uint32_t>(dice.one_in(2) ? 1U << dice.below(16) : 1 + dice.below(3000));
            const histogram::Binner binner{layout, {50, 6, bins}};
            std::vector<std::byte> entries(size * dice.below(100));
            for (auto& byte : entries) {
                byte = dice.one_in(4) ? std::byte{0xFF} : static_cast<std::byte>(dice.below(256));
            }
            const std::uint64_t first_channel = dice.one_in(2) ? 0 : dice.below(60);
            std::vector<Cell> found(entries.size() / size + histogram::widest_vector);
            std::vector<Cell> expected = found;
            found.resize(binner.find_cells(entries, first_channel, found.data()));
            expected.resize(binner.find_cells_plainly(entries, first_channel, expected.data()));
            INFO(hwy::TargetName(target) << ", " << bins << " bins: " << layout.write().dump());
            REQUIRE(found == expected);
            by_vector += binner.uses_vectors() ? 1 : 0;
            in_table += found.size();
        }
        CHECK(by_vector > 150);
        CHECK(in_table > 2000);
    }
    hwy::SetSupportedTargetsForTest(0);
    CHECK(histogram::Binner{EntryLayout::read("tristan"), {1494, 8, 32768}}.uses_vectors());
}

TEST_CASE("A count carries through all its bytes, and stays at its top", "[histogram]") {
    CountTable table{{1, 1, 8}};
    Tally tally{table, layout_of_cells(8), 1};
    table.set(1, 0xFF);
    table.increment(std::vector<Cell>{0, 1});
    CHECK(counts_in(table, tally) == CellCounts{{0, 1}, {1, 0x100}});
    table.set(2, 0xFFFF);
    table.increment(std::vector<Cell>{2});
    CHECK(counts_in(table, tally).at(2) == 0x1'0000);
    table.set(3, 0xFF'FFFF);
    table.increment(std::vector<Cell>{3});
    CHECK(counts_in(table, tally).at(3) == 0x100'0000);
    table.set(7, 0xFFFF'FFFE);
    table.increment(std::vector<Cell>(4, 7));
    CHECK(counts_in(table, tally) == CellCounts{{0, 1}, {1, 0x100}, {2, 0x1'0000}, {3, 0x100'0000}, {7, 0xFFFF'FFFF}});
    CHECK(table.saturated() == 3);
    table.clear();
    table.increment(std::vector<Cell>(256, 7));
    CHECK(counts_in(table, tally) == CellCounts{{7, 256}});
    CHECK(table.saturated() == 0);
}

TEST_CASE("Workers that share a table lose no count, though it is read meanwhile", "[histogram]") {
    constexpr std::uint32_t cells = 1U << 18U;
    constexpr std::uint64_t repeats = 20;
    const std::size_t workers = GENERATE(2, 7);
    CountTable table{{1, 1, cells}};
    Tally tally{table, layout_of_cells(cells), workers};
    Dice dice{workers};
    std::vector<Cell> entries(3000);
    CellCounts expected;
    for (auto& cell : entries) {
        cell = static_cast<Cell>(dice.one_in(3) ? dice.below(4) : dice.below(cells));
        expected[cell] += repeats * workers;
    }
    const daqling::Packet packet{{}, std::as_bytes(std::span{entries})};
    std::vector<std::jthread> threads;
    threads.reserve(workers);
    for (std::size_t worker = 0; worker < workers; ++worker) {
        threads.emplace_back([&, worker] {
            for (std::uint64_t repeat = 0; repeat < repeats; ++repeat) {
                tally.count(worker, {&packet, 1});
            }
        });
    }
    CHECK(std::ranges::all_of(counts_in(table, tally), [&](auto each) { return each.second <= expected[each.first]; }));
    threads.clear();
    CHECK(counts_in(table, tally) == expected);
}

TEST_CASE("A histogram leaves out what is ragged, spoiled, repeated or outside its table", "[histogram]") {
    TestBench bench{registry().at("histogram"), settings_for_cells(10), {fragments_of({0})}};
    write_cells(bench, {1, 9, 10, 0xFFFF'FFFF, 1});
    write_cells(bench, {2}, {.flags = flag::duplicate});
    write_cells(bench, {3}, {.flags = flag::malformed | flag::mistimed});
    write_cells(bench, {4}, {.flags = flag::reordered});
    write_cells(bench, {});
    bench.input().write({}, std::vector<std::byte>(7));
    bench.finish();
    CHECK(counts_written(bench, 0) == CellCounts{{1, 2}, {4, 1}, {9, 1}});
    const auto status = bench.status();
    CHECK(Numbers{status.count("entries"), status.count("out_of_range"), status.count("duplicates"),
                  status.count("malformed")} == Numbers{6, 2, 1, 2});
}

TEST_CASE("A piece is stored in its shortest form", "[histogram]") {
    std::vector<std::byte> payload(histogram::largest_piece(300));
    const auto stored_bytes = [&](std::size_t filled, std::uint32_t count) {
        std::vector<std::uint32_t> counts(300);
        std::fill_n(counts.rbegin(), filled, count);
        return histogram::write_piece({.cells = 300}, counts, payload) - sizeof(PieceHeader);
    };
    CHECK(Numbers{stored_bytes(0, 1), stored_bytes(99, 255), stored_bytes(101, 255)} == Numbers{0, 297, 300});
    CHECK(Numbers{stored_bytes(149, 256), stored_bytes(151, 65535)} == Numbers{596, 600});
    CHECK(Numbers{stored_bytes(199, 65536), stored_bytes(300, 0xFFFF'FFFF)} == Numbers{1194, 1200});
}

TEST_CASE("Snapshots come by period and on command, and only the last table is final", "[histogram]") {
    TestBench bench{
        registry().at("histogram"), settings_for_cells(70000, R"(, "snapshot_period": "1s")"), {fragments_of({0})}};
    write_cells(bench, {5, 69999});
    bench.input().watermark(77);
    bench.advance_clock(std::chrono::milliseconds{999});
    bench.run();
    CHECK(bench.records().empty());
    bench.advance_clock(std::chrono::milliseconds{1});
    bench.run();
    write_cells(bench, {5});
    CHECK(bench.send("snapshot") == "snapshot 1 begins now");
    write_cells(bench, {6});
    bench.finish();
    CHECK(counts_written(bench, 0) == CellCounts{{5, 1}, {69999, 1}});
    CHECK(counts_written(bench, 1) == CellCounts{{5, 2}, {69999, 1}});
    CHECK(counts_written(bench, 2) == CellCounts{{5, 2}, {6, 1}, {69999, 1}});
    for (const auto& record : bench.records(Kind::histogram)) {
        CHECK(header_of_piece(record).flags == (header_of_piece(record).snapshot == 2 ? 1 : 0));
        CHECK(record.timestamp == 77);
    }
    CHECK(bench.status().count("snapshots") == 2);
    CHECK(keeps_its_watermarks(bench.records()));
}

TEST_CASE("A histogram goes on counting while nobody takes its snapshots", "[histogram]") {
    constexpr std::uint32_t cells = 1U << 16U;
    Stream input = fragments_of({0});
    input.max_payload = 4 * cells;
    TestBench bench{registry().at("histogram"), settings_for_cells(cells, R"(, "snapshot_period": 1)"), {input}};
    bench.hold_output(true);
    std::vector<Cell> all(cells);
    std::iota(all.begin(), all.end(), 0);
    write_cells(bench, all);
    for (Ticks second = 1; second <= 70; ++second) {  // More than the ring holds.
        write_cells(bench, {0});
        bench.input().watermark(second);
        bench.advance_clock(std::chrono::seconds{1});
        bench.run();
    }
    CHECK(bench.waits() == 0);
    CHECK(bench.status().count("entries") == cells + 70);
    CHECK(bench.status().count("snapshots_skipped") > 0);
    CHECK(bench.status().count("snapshots") + bench.status().count("snapshots_skipped") == 69);
    CHECK_THAT(bench.send("snapshot"), Contains("when the one under way is written"));
}

TEST_CASE("A histogram's plots follow its table during the run", "[histogram]") {
    TestBench bench{registry().at("histogram"), settings_for_cells(1027), {fragments_of({0})}};
    write_cells(bench, {0, 2, 3, 1026});
    REQUIRE(eventually([&] { return !bench.run() && !bench.plots().back().y.empty(); }));
    const auto plots = bench.plots();
    CHECK(plots.front().y == std::vector<double>{4});
    const PlotSnapshot& spectrum = plots.back();
    CHECK(spectrum.y_label == "counts in 3 bins");
    CHECK(std::vector{spectrum.y[0], spectrum.y[1], spectrum.y[2], spectrum.y.back()} ==
          std::vector<double>{2, 1, 0, 1});
    CHECK(spectrum.x.back() == Approx(1026));
    CHECK(bench.records().empty());
}

TEST_CASE("A faulty layout is refused with what to change", "[histogram]") {
    const auto refusal = [](const std::string& layout, const char* more = "") -> std::string {
        try {
            Stream input = fragments_of({});
            input.groups.front().format.fixed_size = 32;
            const TestBench bench{
                registry().at("histogram"), fmt::format(R"({{"layout": {}, "channels": 4{}}})", layout, more), {input}};
        } catch (const Error& error) {
            return error.what();
        }
        return "";
    };
    CHECK(refusal(R"("tristan")").empty());
    CHECK_THAT(refusal(R"("tristn")"), Contains(R"(Did you mean "tristan"?)"));
    CHECK_THAT(refusal(R"({"preset": "tristan", "clas": null})"), Contains(R"(Did you mean "class"?)"));
    CHECK_THAT(refusal(R"({"preset": "tristan", "entry_size": 8})"),
               Contains(R"(needs 9 bytes, but "entry_size" is 8)"));
    CHECK_THAT(refusal(R"({"preset": "tristan", "header_size": 4})"), Contains("do not fit its input's packets of 32"));
    CHECK_THAT(refusal(R"({"preset": "tristan", "range": [5, 5]})"), Contains("must end above its start"));
    CHECK_THAT(refusal(R"({"preset": "tristan", "class": {"offset": 8, "bytes": 1}})"), Contains(R"(needs "classes")"));
    CHECK_THAT(refusal(R"({"entry_size": 8, "value": {"offset": 0, "bytes": 8}})"), Contains(R"(needs a "range")"));
    CHECK_THAT(refusal(R"({"value": {"offset": 0, "bytes": 1}})"), Contains(R"(needs "entry_size")"));
    CHECK_THAT(refusal(R"({"entry_size": 4})"), Contains(R"(needs "value")"));
    CHECK_THAT(refusal(R"({"value": "adc_peek"})"), Contains(R"(Did you mean "adc_peak"?)"));
    CHECK_THAT(refusal(R"("hits")"), Contains("for hits, but its input gives packets"));
    CHECK_THAT(refusal(R"("tristan")", R"(, "bins": 4e9)"), Contains("must be below 16 GiB"));
    CHECK_THAT(refusal(R"("tristan")", R"(, "channels_per_source": 2)"), Contains(R"(Give its reader "sources")"));
}

}  // namespace daqling::test
