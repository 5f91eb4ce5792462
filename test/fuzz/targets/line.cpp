// The messages that come to one end of a line, while it sends parcels of its own.

#include "daqling_core/link/line.hpp"

#include "test/fuzz/target.hpp"

namespace daqling::fuzz {
namespace {

/// A step is a byte. Its two lowest bits are the number of frames that follow, and these say what the end does then.
constexpr unsigned posts = 4;
constexpr unsigned takes = 8;
constexpr std::size_t parcel_bytes = 10;

Seeds conversations() {
    const auto head = [](std::uint64_t serial, std::uint64_t number, std::uint64_t received, std::uint32_t gap) {
        return piece_of("DQL1" + raw(0U, std::uint64_t{7}, serial, number, received, received, 1U, gap, serial));
    };
    const auto step = [](unsigned bits) { return raw(static_cast<std::uint8_t>(bits)); };
    return {step(posts) + step(posts | 2) + head(1, 0, 0, 0) + piece_of("a") + step(posts | takes | 1) +
            head(2, 3, 1, 1) + step(2) + head(3, 1, 2, 0) + piece_of("b")};
}

void hear_messages(Tape tape) {
    static zmq::context_t context{0};
    static std::uint64_t lines = 0;
    // A thread of ZeroMQ's frees closed sockets, and on a busy machine it falls behind until none is left.
    if (++lines % 256 == 0) {
        context = zmq::context_t{0};
    }
    const std::string endpoint = fmt::format("inproc://line{}", lines);
    zmq::socket_t far{context, zmq::socket_type::pair};
    PeerSocket peer{{context, zmq::socket_type::pair}};
    far.set(zmq::sockopt::linger, 0);
    peer.socket.set(zmq::sockopt::linger, 0);
    far.bind(endpoint);
    peer.socket.connect(endpoint);
    Line line{peer, 7, 4 * parcel_bytes};
    std::size_t offered = 0;
    std::size_t taken = 0;
    for (int steps = 0; steps < 200 && !tape.empty(); ++steps) {
        const unsigned step = tape.take<std::uint8_t>();
        for (unsigned frames = step % 4; frames > 0; --frames) {
            far.send(zmq::message_t{tape.piece()}, frames > 1 ? zmq::send_flags::sndmore : zmq::send_flags::none);
        }
        offered += step % 4 == 2 ? 1 : 0;
        if ((step & posts) != 0) {
            line.post(Parcel::of(std::string(parcel_bytes, 'p')));
        }
        if (line.has_news()) {
            line.receive();
        }
        for (; (step & takes) != 0 && line.front() != nullptr; ++taken) {
            line.pop();
        }
        line.transmit();
        require(taken <= offered && line.backlog_bytes() == line.backlog() * parcel_bytes);
        require(line.backlog() > 0 || line.is_window_open(), "it is stuck with nothing under way");
    }
}

const Target line_target{"line", conversations, hear_messages};

}  // namespace
}  // namespace daqling::fuzz
