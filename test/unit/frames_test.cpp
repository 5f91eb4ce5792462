#include "modules/packet_path/reassembler.hpp"
#include "test/unit/fixtures.hpp"

namespace daqling::test {

TEST_CASE("No frame however cut or corrupt is read out of its bounds", "[frames]") {
    // Sound beginnings, so that the noise behind them gets past the first checks. The sanitizers watch the rest.
    const std::array<std::vector<std::uint8_t>, 2> beginnings{
        {{0x45, 0, 0, 60, 0, 0, 0, 0, 64, 17, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2, 0, 1, 0, 2, 0, 40},
         {0x60, 0, 0, 0, 0, 40, 44}}};
    Dice dice{1};
    std::size_t whole = 0;
    Reassembler reassembler{[&](const IpPacket& packet) {
        if (const auto datagram = parse_datagram(packet); datagram && !datagram->cut) {
            REQUIRE(datagram->payload.size() + 8 <= packet.data.size());
            whole += checksums_are_right(packet) ? 2 : 1;
        }
    }};
    for (int round = 0; round < 20'000; ++round) {
        std::vector<std::uint8_t> frame(dice.below(90));
        const auto& beginning = beginnings.at(dice.below(2));
        for (std::size_t at = 0; at < frame.size(); ++at) {
            const std::array<std::uint64_t, 4> noise{0, 17, 44, dice.below(256)};
            frame[at] = at < beginning.size() && !dice.one_in(20) ? beginning[at]
                                                                  : static_cast<std::uint8_t>(noise.at(dice.below(4)));
        }
        const auto link = dice.one_in(4) ? static_cast<LinkLayer>(dice.below(3)) : LinkLayer::raw_ip;
        if (const auto packet = parse_frame(std::as_bytes(std::span{frame}), link)) {
            reassembler.add(*packet, std::chrono::milliseconds{round});
        }
    }
    reassembler.finish();
    CHECK(whole > 100);
}

}  // namespace daqling::test
