#include "modules/packet_path/reassembler.hpp"

#include <algorithm>

namespace daqling {
namespace {

/// Both are far less than it takes a fast sender to use an id again, after which strangers would be joined.
constexpr std::size_t most_partials = 256;
constexpr Duration longest_wait = std::chrono::milliseconds{100};

}  // namespace

std::size_t Reassembler::Partial::unbroken_length() const {
    std::size_t reached = 0;
    for (const auto& [begin, end] : pieces) {
        reached = begin <= reached ? std::max(reached, end) : reached;
    }
    return reached;
}

void Reassembler::add(const IpPacket& packet, Duration now) {
    while (!partials_.empty() && (partials_.size() >= most_partials || now - partials_.front().began > longest_wait)) {
        retire_oldest();
    }
    if (!packet.is_fragment()) {
        deliver_(packet);
        return;
    }
    auto partial = std::ranges::find_if(partials_, [&](const Partial& other) {
        return other.packet.id == packet.id && other.packet.from == packet.from && other.packet.to == packet.to;
    });
    if (partial != partials_.end() && partial->delivered) {
        const auto known = std::span{partial->data}.subspan(std::min<std::size_t>(packet.offset, partial->data.size()));
        if (std::ranges::equal(known.first(std::min(known.size(), packet.data.size())), packet.data)) {
            return;
        }
        partials_.erase(partial);  // The sender has used its id again.
        partial = partials_.end();
    }
    if (partial == partials_.end()) {
        partial = partials_.insert(partial, {{.from = packet.from, .to = packet.to, .id = packet.id}, now});
    }
    const std::size_t end = packet.offset + packet.data.size();
    partial->data.resize(std::max(partial->data.size(), end));
    std::ranges::copy(packet.data, partial->data.begin() + packet.offset);
    auto& known_end = partial->pieces[packet.offset];
    known_end = std::max(known_end, end);
    partial->packet.header_checksum_ok = partial->packet.header_checksum_ok && packet.header_checksum_ok;
    if (!packet.more_fragments && !packet.cut) {
        partial->length = end;
    }
    if (partial->length == partial->unbroken_length()) {
        hand_over(*partial);
    }
}

void Reassembler::finish() {
    while (!partials_.empty()) {
        retire_oldest();
    }
}

void Reassembler::hand_over(Partial& partial) {
    const std::size_t length = partial.unbroken_length();
    partial.packet.data = std::span{partial.data}.first(length);
    partial.packet.cut = partial.length != length;
    partial.delivered = true;
    deliver_(partial.packet);
}

void Reassembler::retire_oldest() {
    if (!partials_.front().delivered) {
        hand_over(partials_.front());
    }
    partials_.pop_front();
}

}  // namespace daqling
