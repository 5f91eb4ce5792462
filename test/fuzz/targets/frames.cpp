// Frames of a link: Ethernet, VLAN, ARP, IP with its fragments, and UDP; and what the switch reads of them.

#include "modules/packet_path/frame_decoder.hpp"
#include "modules/switch_fabric/ip_frame.hpp"
#include "test/fuzz/sample_frames.hpp"
#include "test/fuzz/target.hpp"

namespace daqling::fuzz {
namespace {

Seeds frame_series() {
    Seeds seeds;
    for (const char rules : {'\0', '\4', '\10'}) {
        std::string& seed = seeds.emplace_back(std::string{rules, '\62'});
        for (const auto& frame : sample_frames()) {
            seed += piece_of(frame);
        }
    }
    return seeds;
}

void route(std::vector<std::byte> frame) {
    if (const auto arp = Arp::parse(frame)) {
        const auto again = Arp::parse(arp->frame());
        require(again && again->frame() == arp->frame());
    }
    if (auto heading = carries_ipv4(frame) ? read_heading(frame) : std::nullopt) {
        answer_ping(frame, *heading);
        set_time_to_live(frame, heading->time_to_live / 2);
        const auto again = read_heading(frame);
        require(again && again->to == heading->to && again->payload_bytes == heading->payload_bytes);
    }
}

/// The payloads and the counts, of frames that come in two pieces if they are longer than `first_bytes`.
std::string decode(const FrameDecoder::Rules& rules, Tape tape, std::size_t first_bytes) {
    Burst burst;
    FrameDecoder decoder{rules, burst};
    std::string found;
    const auto collect = [&] {
        for (const auto& packet : burst.packets) {
            require(packet.payload.first.size() >= std::min(packet.payload.size, rules.header_bytes));
            std::vector<std::byte> payload;
            packet.payload.copy_to(payload);
            found += piece_of(as_text(payload)) + raw(packet.sender.address, packet.sender.port);
        }
        found += raw(burst.malformed, burst.ignored, burst.bad_checksum);
        burst.clear();
    };
    for (Duration now{}; !tape.empty(); now += std::chrono::milliseconds{10}) {
        const auto frame = tape.piece();
        const auto cut = frame.begin() + static_cast<std::ptrdiff_t>(std::min(first_bytes, frame.size()));
        const std::vector first(frame.begin(), cut);
        const std::vector second(cut, frame.end());
        const std::array rest{Bytes{second}};
        decoder.add({first, std::span{rest}.first(second.empty() ? 0 : 1), frame.size()}, now);
        collect();
    }
    decoder.finish();
    collect();
    return found;
}

void decode_frames(Tape tape) {
    const auto bits = tape.take<std::uint8_t>();
    const FrameDecoder::Rules rules{.ports = (bits & 8U) != 0 ? std::optional{Ports{{6006}}} : std::nullopt,
                                    .verify_checksums = (bits & 4U) != 0,
                                    .header_bytes = bits / 16U,
                                    .link = static_cast<LinkLayer>(bits % 4)};
    const auto first_bytes = tape.take<std::uint8_t>();
    require(decode(rules, tape, first_bytes) == decode(rules, tape, SIZE_MAX), "a frame in pieces is read differently");
    while (!tape.empty()) {
        route(tape.piece());
    }
}

const Target frames_target{"frames", frame_series, decode_frames};

}  // namespace
}  // namespace daqling::fuzz
