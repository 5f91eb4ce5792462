// A histogram's layout, and a packet that is binned by it.

#include "modules/histogram/binner.hpp"
#include "test/fuzz/target.hpp"

namespace daqling::fuzz {
namespace {

using namespace histogram;

Seeds layouts() {
    Seeds seeds = configs_in("layouts");
    seeds.emplace_back(R"({"entry_size": 6, "header_size": 2, "trailer_size": 0, "byte_order": "big", "range": [0, 256],
        "header_channel": {"offset": 0, "bytes": 1}, "channel": {"offset": 0, "bytes": 2, "shift": 1, "bits": 3},
        "class": {"offset": 2, "bytes": 1, "bits": 1}, "value": {"offset": 5, "bytes": 1}})");
    for (auto& seed : seeds) {
        seed += '\0' + raw(std::uint8_t{15}, std::uint8_t{1}, std::uint16_t{63}) + std::string(32 * 19, '\1');
    }
    return seeds;
}

void bin_entries(Tape tape) {
    const auto layout = round_trip<EntryLayout>(tape.json());
    const TableShape shape{tape.take<std::uint8_t>() + 1U, tape.take<std::uint8_t>() + 1U,
                           tape.take<std::uint16_t>() % 32768U + 1U};
    const auto rest = as_bytes(tape.take());
    const std::vector<std::byte> packet{rest.begin(), rest.end()};
    const Binner binner{layout, shape};
    if (const auto count = layout.entries_in(packet.size())) {
        const auto entries = std::span{packet}.subspan(layout.header_size, *count * layout.entry_size);
        std::vector<Cell> fast(*count + widest_vector);
        std::vector<Cell> plain = fast;
        fast.resize(binner.find_cells(entries, binner.header_channel(packet), fast.data()));
        plain.resize(binner.find_cells_plainly(entries, binner.header_channel(packet), plain.data()));
        require(fast == plain);
        require(std::ranges::all_of(fast, [&](Cell cell) { return cell < shape.cells(); }));
    }
}

const Target layout_target{"layout", layouts, bin_entries};

}  // namespace
}  // namespace daqling::fuzz
