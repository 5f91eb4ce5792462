// The cutting of a TCP stream into packets.

#include "daqling_core/module/format_description.hpp"
#include "modules/tcp_reader/packet_cutter.hpp"
#include "test/fuzz/target.hpp"

namespace daqling::fuzz {
namespace {

Seeds tcp_streams() {
    const std::string stream = '\0' + raw(std::uint8_t{3}) + std::string{"\3ab\5cdef\1\2g"};
    return {R"({"size": {"offset": 0, "bytes": 1, "scale": 1}, "byte_order": "big"})" + stream,
            R"({"size": 4, "source": {"offset": 1, "bytes": 2}})" + stream};
}

/// The lengths of the packets, and the impossible one that ends them.
std::vector<std::uint64_t> cut_stream(const PacketFormat& format, Tape stream, std::size_t at_once) {
    constexpr std::uint32_t largest = 4096;
    PacketCutter cutter{format, std::max(format.header_bytes(), format.fixed_size.value_or(largest))};
    std::vector<std::uint64_t> lengths;
    Tape expected = stream;
    while (!cutter.impossible_length()) {
        if (const auto packet = cutter.front(); !packet.empty()) {
            require(as_text(packet) == expected.take(packet.size()));
            lengths.push_back(packet.size());
            cutter.pop();
        } else if (stream.empty()) {
            require(cutter.held_bytes() == expected.take().size());
            break;
        } else {
            require(!cutter.room().empty());
            const auto bytes = as_bytes(stream.take(std::min(at_once, cutter.room().size())));
            std::ranges::copy(bytes, cutter.room().begin());
            cutter.add(bytes.size());
        }
    }
    lengths.push_back(cutter.impossible_length().value_or(0));
    return lengths;
}

void cut_in_two_ways(Tape tape) {
    const PacketFormat format = read_format(tape.json());
    const std::size_t at_once = tape.take<std::uint8_t>() + 1;
    if (format.fixed_size || !format.size.empty()) {
        require(cut_stream(format, tape, at_once) == cut_stream(format, tape, SIZE_MAX));
    }
}

const Target tcp_target{"tcp", tcp_streams, cut_in_two_ways};

}  // namespace
}  // namespace daqling::fuzz
