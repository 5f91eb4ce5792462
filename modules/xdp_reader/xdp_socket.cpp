#include "modules/xdp_reader/xdp_socket.hpp"

#include <sys/socket.h>

#include "modules/xdp_reader/xdp_filter.hpp"

namespace daqling {
namespace {

// From Linux 6.6, which is newer than Debian 12's headers.
constexpr std::uint16_t use_multi_buffer = 1U << 4U;
constexpr std::uint32_t frame_continues = 1U << 0U;

}  // namespace

XdpSocket::XdpSocket(const std::string& interface, std::uint32_t queue, const Options& options)
    : memory_{std::size_t{options.buffers} * buffer_bytes}, busy_poll_{options.busy_poll} {
    memory_.use_huge_pages();
    // The kernel hands over a frame before it says that it has taken the buffer. With twice the places, one is free.
    const xsk_umem_config region_config{.fill_size = 2 * options.buffers, .comp_size = 64, .frame_size = buffer_bytes};
    xsk_umem* region = nullptr;
    if (const int code =
            -::xsk_umem__create(&region, memory_.data(), memory_.bytes().size(), &free_, &sent_, &region_config);
        code != 0) {
        throw Error{"cannot make an AF_XDP socket with {} of locked memory: {}. {}",
                    Size{memory_.bytes().size()}.text(), system_message(code),
                    code == EAFNOSUPPORT ? "This kernel has no AF_XDP" : xdp_rights};
    }
    region_.reset(region);

    // Buffers first: a driver that starts without any may not look again.
    std::uint32_t at = 0;
    ::xsk_ring_prod__reserve(&free_, options.buffers, &at);
    for (std::uint64_t buffer = 0; buffer < options.buffers; ++buffer) {
        *::xsk_ring_prod__fill_addr(&free_, at++) = buffer * buffer_bytes;
    }
    ::xsk_ring_prod__submit(&free_, options.buffers);

    xsk_socket_config config{};
    config.rx_size = options.buffers;
    config.libxdp_flags = XSK_LIBXDP_FLAGS__INHIBIT_PROG_LOAD;
    config.bind_flags = XDP_USE_NEED_WAKEUP | (options.zero_copy ? XDP_ZEROCOPY : XDP_COPY) |
                        (options.multi_buffer ? use_multi_buffer : 0);
    xsk_socket* socket = nullptr;
    if (const int code = -::xsk_socket__create(&socket, interface.c_str(), queue, region, &received_, nullptr, &config);
        code != 0) {
        throw std::system_error{code, std::generic_category()};
    }
    socket_.reset(socket);
    if (busy_poll_) {
        for (const auto& [option, value] : {std::pair{SO_PREFER_BUSY_POLL, 1}, std::pair{SO_BUSY_POLL, 20},
                                            std::pair{SO_BUSY_POLL_BUDGET, int{burst_buffers}}}) {
            if (::setsockopt(descriptor(), SOL_SOCKET, option, &value, sizeof value) != 0) {
                throw Error{R"(the kernel refused "busy_poll": {})", system_message()};
            }
        }
    }
    pieces_.reserve(burst_buffers);
}

std::span<const Pieces> XdpSocket::receive() {
    std::uint32_t first = 0;
    const std::uint32_t peeked = ::xsk_ring_cons__peek(&received_, burst_buffers, &first);
    const auto descriptor_of = [&](std::uint32_t index) { return ::xsk_ring_cons__rx_desc(&received_, first + index); };
    std::uint32_t count = peeked;
    while (count > 0 && (descriptor_of(count - 1)->options & frame_continues) != 0) {
        --count;
    }
    ::xsk_ring_cons__cancel(&received_, peeked - count);
    if (count == 0 && (busy_poll_ || ::xsk_ring_prod__needs_wakeup(&free_) != 0)) {
        ::recvfrom(descriptor(), nullptr, 0, MSG_DONTWAIT, nullptr, nullptr);  // Has the driver look at the card.
    }
    std::size_t frame_begins = 0;
    std::size_t frame_bytes = 0;
    for (std::uint32_t index = 0; index < count; ++index) {
        const xdp_desc& piece = *descriptor_of(index);
        pieces_.emplace_back(memory_.data() + piece.addr, piece.len);
        __builtin_prefetch(pieces_.back().data());
        frame_bytes += piece.len;
        if ((piece.options & frame_continues) == 0) {
            const auto own = std::span{pieces_}.subspan(std::exchange(frame_begins, pieces_.size()));
            frames_.push_back({own.front(), own.subspan(1), std::exchange(frame_bytes, 0)});
        }
    }
    return frames_;
}

void XdpSocket::release() {
    const auto count = static_cast<std::uint32_t>(pieces_.size());
    if (count == 0) {
        return;
    }
    ::xsk_ring_cons__release(&received_, count);
    std::uint32_t at = 0;
    ::xsk_ring_prod__reserve(&free_, count, &at);
    for (const Bytes piece : pieces_) {
        *::xsk_ring_prod__fill_addr(&free_, at++) =
            static_cast<std::uint64_t>(piece.data() - memory_.data()) / buffer_bytes * buffer_bytes;
    }
    ::xsk_ring_prod__submit(&free_, count);
    pieces_.clear();
    frames_.clear();
}

std::uint64_t XdpSocket::new_drops() {
    xdp_statistics counts{};
    socklen_t size = sizeof counts;
    if (::getsockopt(descriptor(), SOL_XDP, XDP_STATISTICS, &counts, &size) != 0) {
        throw Error{"cannot read the drops of its AF_XDP socket: {}", system_message()};
    }
    const std::uint64_t total = counts.rx_dropped + counts.rx_ring_full;
    return total - std::exchange(drops_counted_, total);
}

}  // namespace daqling
