#include "modules/packet_path/frame_writer.hpp"

#include <numeric>

namespace daqling {
namespace {

constexpr std::size_t ip_header_bytes = 20;

/// How much of a datagram goes into each of its frames.
std::size_t share_of(std::size_t datagram, std::size_t mtu) {
    return datagram + ip_header_bytes <= mtu ? datagram : (mtu - ip_header_bytes) / 8 * 8;
}

std::byte* put(std::byte* into, Bytes bytes) { return std::copy(bytes.begin(), bytes.end(), into); }

template <std::size_t count>
std::byte* put_words(std::byte* into, const std::array<std::size_t, count>& words) {
    for (const auto word : words) {
        into = put(into, bytes_of(htons(static_cast<std::uint16_t>(word))));
    }
    return into;
}

}  // namespace

std::size_t FrameWriter::frames_for(Bytes payload) const {
    const std::size_t datagram = udp_header_bytes + payload.size();
    return (datagram - 1) / share_of(datagram, mtu) + 1;
}

std::size_t FrameWriter::write(Bytes payload, std::size_t index, std::uint16_t id, std::byte* into) const {
    const std::size_t datagram = udp_header_bytes + payload.size();
    const std::size_t begin = index * share_of(datagram, mtu);
    const std::size_t end = std::min(datagram, begin + share_of(datagram, mtu));
    const std::size_t sender = from.address.number();
    const std::size_t receiver = to.address.number();
    constexpr std::size_t more_fragments = 0x2000;
    constexpr std::size_t time_to_live = 64;
    std::array<std::size_t, 10> header{0x4500,
                                       ip_header_bytes + end - begin,
                                       id,
                                       (end < datagram ? more_fragments : 0) | begin / 8,
                                       time_to_live << 8U | IPPROTO_UDP,
                                       0,
                                       sender >> 16U,
                                       sender & 0xFFFFU,
                                       receiver >> 16U,
                                       receiver & 0xFFFFU};
    header[5] = (0xFFFF - std::reduce(header.begin(), header.end()) % 0xFFFF) % 0xFFFF;

    std::byte* next = put_words<1>(put(put(into, bytes_of(to_mac)), bytes_of(from_mac)), {0x0800});
    next = put_words(next, header);
    if (index == 0) {
        next = put_words<4>(next, {from.port, to.port, datagram, 0});
    }
    next = put(next, payload.first(end - udp_header_bytes).subspan(index == 0 ? 0 : begin - udp_header_bytes));
    if (next < into + shortest_frame) {
        next = std::fill_n(next, into + shortest_frame - next, std::byte{0});
    }
    return static_cast<std::size_t>(next - into);
}

}  // namespace daqling
