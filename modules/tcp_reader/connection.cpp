#include "modules/tcp_reader/connection.hpp"

#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>

namespace daqling {

Connection::Connection(TcpStream stream, const PacketFormat& format, std::uint32_t largest)
    : stream_{std::move(stream)}, packets_{format, largest} {}

void Connection::allow_waiting() {
    allowance_ = unread_bytes() + 1;  // It takes an attempt at one more to learn that the peer has closed.
}

bool Connection::fetch() {
    while (packets_.front().empty() && !is_over() && allowance_ > 0) {
        const auto room = packets_.room();
        const auto count = ::recv(descriptor(), room.data(), std::min(room.size(), allowance_), 0);
        if (count > 0) {
            packets_.add(static_cast<std::size_t>(count));
            allowance_ -= static_cast<std::size_t>(count);
        } else if (count < 0 && errno == EAGAIN) {
            allowance_ = 0;
        } else if (count == 0 || errno != EINTR) {
            error_ = count == 0 ? 0 : errno;
            closed_ = true;
        }
    }
    return !packets_.front().empty();
}

std::size_t Connection::unread_bytes() const {
    int bytes = 0;
    return ::ioctl(descriptor(), FIONREAD, &bytes) == 0 ? static_cast<std::size_t>(bytes) : 0;
}

}  // namespace daqling
