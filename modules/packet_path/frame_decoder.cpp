#include "modules/packet_path/frame_decoder.hpp"

namespace daqling {

FrameDecoder::FrameDecoder(Rules rules, Burst& burst)
    : rules_{std::move(rules)}, burst_{burst}, reassembler_{[this](IpPacket packet) {
          packet.data = burst_.joined.emplace_back(packet.data.begin(), packet.data.end());
          take(packet, {});
      }} {}

// As one function, so that the parsed headers stay in registers and are not passed on through the stack.
[[gnu::flatten]] bool FrameDecoder::add(const Pieces& frame, Duration now) {
    const auto packet = parse_frame(frame.first, rules_.link, frame.size - frame.first.size());
    if (frame.size > frame.first.size() && (!packet || packet->is_fragment() || rules_.verify_checksums ||
                                            packet->data.size() < udp_header_bytes + rules_.header_bytes)) {
        frame.copy_to(burst_.joined.emplace_back());
        return add({burst_.joined.back()}, now);
    }
    if (!packet) {
        ++burst_.ignored;
    } else if (packet->is_fragment()) {
        reassembler_.add(*packet, now);
    } else {
        take(*packet, frame.rest);
    }
    return packet.has_value();
}

void FrameDecoder::take(const IpPacket& packet, std::span<const Bytes> rest) {
    constexpr std::size_t most_ports_named = 10;
    const auto datagram = parse_datagram(packet);
    // Without its first fragment a datagram has no port, and may have been anybody's.
    if (rules_.ports && !(datagram && std::ranges::binary_search(rules_.ports->numbers, datagram->port))) {
        ++burst_.ignored;
        if (datagram && other_ports_.size() < most_ports_named) {
            other_ports_.insert(datagram->port);
        }
    } else if (!datagram || datagram->cut) {
        ++burst_.malformed;
    } else if (rules_.verify_checksums && !checksums_are_right(packet)) {
        ++burst_.malformed;
        ++burst_.bad_checksum;
    } else {
        // Field by field: a packet that is copied right after it was written makes the processor wait.
        Burst::Packet& taken = burst_.packets.emplace_back();
        taken.payload.first = datagram->payload;
        taken.payload.rest = rest;
        taken.payload.size = datagram->size;
        taken.sender = datagram->from;
    }
}

}  // namespace daqling
