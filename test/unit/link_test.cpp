#include <set>

#include "daqling_core/link/batch.hpp"
#include "daqling_core/link/line.hpp"
#include "daqling_core/link/throttle.hpp"
#include "test/unit/fixtures.hpp"

namespace daqling::test {
namespace {

std::string parcel_text(std::uint64_t number) { return std::to_string(number) + std::string(number * 37 % 3000, 'x'); }

/// One end of a line, which sends numbered parcels and checks those that it takes.
struct Talker {
    Talker(PeerSocket socket, std::uint64_t session) : peer{std::move(socket)}, line{peer, session, 20'000} {}

    void turn(std::uint64_t to_send, bool takes) {
        while (posted < to_send && line.backlog() < 100) {
            line.post(Parcel::of(parcel_text(posted), static_cast<std::uint16_t>(posted % 7)));
            ++posted;
        }
        line.receive();
        for (; takes && line.front() != nullptr; ++taken) {
            is_right =
                is_right && line.front()->bytes.to_string() == parcel_text(taken) && line.front()->tag == taken % 7;
            line.pop();
            line.acknowledge();
        }
        line.transmit();
    }

    PeerSocket peer;
    Line line;
    std::uint64_t posted = 0;
    std::uint64_t taken = 0;
    bool is_right = true;
};

TEST_CASE("a line loses and doubles nothing, however often its connection breaks") {
    const SocketTerms terms{GENERATE(true, false), 4096};
    constexpr std::uint64_t count = 600;
    Exchange exchange{Keys::make()};
    Talker listener{exchange.listen("127.0.0.1", {}, terms), 0};
    Talker caller{exchange.connect(listener.peer.endpoint, terms), 7};
    Dice dice{terms.encrypts ? 1U : 2U};
    std::uint64_t next_break = 30;
    REQUIRE(eventually([&] {
        listener.turn(count, !dice.one_in(4));
        caller.turn(count, !dice.one_in(4));
        if (caller.taken >= next_break && caller.taken < count) {
            next_break = caller.taken + 40 + dice.below(100);
            caller.peer = exchange.connect(listener.peer.endpoint, terms);
        }
        return listener.taken == count && caller.taken == count && listener.line.backlog() + caller.line.backlog() == 0;
    }));
    CHECK(listener.is_right);
    CHECK(caller.is_right);
    CHECK(listener.line.resent() + caller.line.resent() > 0);
}

TEST_CASE("a line sends no more than its window to an end that takes nothing") {
    Exchange exchange{Keys::make()};
    Talker listener{exchange.listen("127.0.0.1", {}, {true, 4096}), 7};
    Talker caller{exchange.connect(listener.peer.endpoint, {true, 4096}), 7};
    listener.line.set_note(42);
    REQUIRE(eventually([&] {
        listener.turn(0, false);
        caller.turn(100, false);
        return caller.line.far_note() == 42 && caller.line.is_level();
    }));
    std::size_t bytes = 0;
    std::size_t before_last = 0;
    for (; listener.line.front() != nullptr; listener.line.pop()) {
        before_last = std::exchange(bytes, bytes + listener.line.front()->bytes.size());
    }
    CHECK(before_last < 20'000);
    CHECK(bytes >= 20'000);
    CHECK(caller.line.has_unsent());
}

TEST_CASE("only a peer with the keys is heard") {
    const bool encrypts = GENERATE(true, false);
    const Keys keys = Keys::make();
    Exchange exchange{keys};
    Talker listener{exchange.listen("127.0.0.1", {}, {encrypts, 4096}), 7};
    const std::string endpoint = listener.peer.endpoint;

    const Keys others = Keys::make();
    zmq::context_t context;
    const auto plain_socket = [&] {
        zmq::socket_t socket{context, zmq::socket_type::dealer};
        socket.set(zmq::sockopt::linger, 0);
        return socket;
    };
    // The public key is no secret, so it must not be enough.
    zmq::socket_t informed = plain_socket();
    informed.set(zmq::sockopt::curve_serverkey, keys.public_key);
    informed.set(zmq::sockopt::curve_publickey, others.public_key);
    informed.set(zmq::sockopt::curve_secretkey, others.secret_key);
    informed.connect(endpoint);
    zmq::socket_t bare = plain_socket();
    bare.connect(endpoint);
    std::deque<Talker> strangers;
    strangers.emplace_back(exchange.connect(endpoint, {true, 4096}, &others), 7);
    strangers.emplace_back(exchange.connect(endpoint, {false, 4096}, &others), 7);
    strangers.emplace_back(exchange.connect(endpoint, {!encrypts, 4096}), 7);
    strangers.emplace_back(PeerSocket{std::move(informed)}, 7);
    strangers.emplace_back(PeerSocket{std::move(bare)}, 7);
    for (const auto until = Clock::now() + std::chrono::milliseconds{300}; Clock::now() < until;) {
        for (auto& stranger : strangers) {
            stranger.turn(5, true);
        }
        listener.turn(0, true);
        std::this_thread::sleep_for(std::chrono::milliseconds{2});
    }
    CHECK_FALSE(listener.line.has_heard());

    Talker peer{exchange.connect(endpoint, {encrypts, 4096}), 7};
    CHECK(eventually([&] {
        peer.turn(5, true);
        listener.turn(0, true);
        return listener.taken == 5;
    }));
}

TEST_CASE("keys survive their text, and other text is refused without being repeated") {
    const Keys keys = Keys::make();
    CHECK(Keys::read(keys.text() + "\r\n").text() == keys.text());
    CHECK(Keys::make().password != keys.password);
    for (const auto& text :
         {std::string{}, keys.text().substr(0, 100), Keys::make().public_key + keys.text().substr(40)}) {
        CHECK_THROWS_WITH(Keys::read(text), "these are not the keys of a system");
    }
}

TEST_CASE("a socket that cannot listen says why") {
    Exchange exchange{Keys::make()};
    const PeerSocket first = exchange.listen("127.0.0.1", {}, {});
    const auto port = static_cast<std::uint16_t>(std::stoi(first.endpoint.substr(first.endpoint.rfind(':') + 1)));
    CHECK_THROWS_WITH(exchange.listen("127.0.0.1", {port, port}, {}), Contains(R"(are all taken. Widen "ports")"));
    CHECK_THROWS_WITH(exchange.listen("192.0.2.77", {}, {}),
                      Contains(R"(no interface of this host has that "address")"));
}

TEST_CASE("a batch enters a ring only if it is whole records that fit") {
    const auto batch_of = [](const std::vector<Header>& headers) {
        std::vector<std::byte> bytes;
        for (const auto& header : headers) {
            const std::size_t start = bytes.size();
            bytes.resize(start + record_stride(header.size));
            std::memcpy(&bytes[start], &header, sizeof header);
        }
        return bytes;
    };
    const auto sound = batch_of({{.size = 13}, {.size = 64, .kind = Kind::hits}, {.kind = Kind::watermark}});
    const std::set<std::size_t> boundaries{0, 48, 144, 176};
    for (std::size_t size = 0; size <= sound.size(); ++size) {
        if (boundaries.contains(size)) {
            CHECK_NOTHROW(check_batch(std::span{sound}.first(size), 4096));
        } else {
            CHECK_THROWS_WITH(check_batch(std::span{sound}.first(size), 4096), "a batch ends within a record");
        }
    }
    CHECK_THROWS_WITH(check_batch(batch_of({{.size = 4090}}), 4096), Contains("does not fit the ring"));
    CHECK_THROWS_WITH(check_batch(batch_of({{.kind = Kind{}}}), 4096), Contains("kind 0"));
    CHECK_THROWS_WITH(check_batch(batch_of({{.size = 33, .kind = Kind::hits}}), 4096), Contains("33 bytes"));
    CHECK_THROWS_WITH(check_batch(batch_of({{.size = 4, .kind = Kind::event_close}}), 4096), Contains("4 bytes"));
}

TEST_CASE("a throttle gives out turns at its rate, and saves up no more than a burst") {
    using std::chrono::milliseconds;
    Throttle throttle{1e6};
    const auto start = Clock::now();
    CHECK(throttle.book(30'000, start) == start - Throttle::burst);
    CHECK(throttle.book(5'000, start) == start + milliseconds{20});
    CHECK(throttle.book(1, start) == start + milliseconds{25});
    CHECK(throttle.book(1, start + milliseconds{900}) == start + milliseconds{890});
}

}  // namespace
}  // namespace daqling::test
