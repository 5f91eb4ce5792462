// The datagrams that a fragment_server and a fragment_requester get, over loopback.

#include <poll.h>

#include "daqling_core/module/test_bench.hpp"
#include "modules/fragment_requests/datagram_socket.hpp"
#include "modules/fragment_requests/messages.hpp"
#include "test/fuzz/target.hpp"

namespace daqling::fuzz {
namespace {

Endpoint on_loopback(std::uint16_t port = 0) { return {IpAddress::read("127.0.0.1"), port}; }

std::uint16_t port_of(const DatagramSocket& socket) {
    sockaddr_in6 address{};
    socklen_t size = sizeof address;
    require(::getsockname(socket.descriptor(), reinterpret_cast<sockaddr*>(&address), &size) == 0);
    return to_endpoint(address).port;
}

Seeds requests() {
    return {piece_of(raw(FragmentRequest{.sequence = 1}, 0U, 1U, 2U)) + piece_of(raw(FragmentRequest{.nodes = 2})) +
            piece_of(raw(FragmentRequest{.sequence = 9, .needs_from = 2}, 0U))};
}

/// It sends nothing but the fragments that it has, each under its own number.
void ask_server(Tape tape) {
    const auto port = port_of({on_loopback(), DatagramSocket::Role::listens});
    TestBench bench{registry().at("fragment_server"),
                    fmt::format(R"({{"port": {}, "capacity": 1}})", port),
                    {{.groups = {{{}, {0, 1}}}, .max_payload = 8}}};
    for (const std::uint64_t sequence : {0, 1, 3}) {
        bench.input().write({.sequence = sequence}, bytes_of(sequence));
    }
    const DatagramSocket socket{on_loopback(port), DatagramSocket::Role::connects};
    for (int count = 0; count < 16 && !tape.empty(); ++count) {
        socket.send(tape.piece(), {});
    }
    bench.run();
    std::string datagram(64, '\0');
    while (const auto length = socket.receive(std::as_writable_bytes(std::span{datagram}))) {
        Tape received{datagram};
        const auto [magic, status, header] = received.take<FragmentAnswer>();
        require(magic == FragmentAnswer::magic_number && *length == sizeof(FragmentAnswer) + header.size);
        require(status != FragmentAnswer::found || received.take<std::uint64_t>() == header.sequence);
    }
}

Seeds answers() {
    return {piece_of(raw(FragmentAnswer{.header = {.size = 2, .source = 1}}) + "ab") +
            piece_of(raw(FragmentAnswer{.status = FragmentAnswer::alive})) +
            piece_of(raw(FragmentAnswer{.status = 16, .header = {.source = 2}}))};
}

/// Each source that it asks for is in the event once: with a fragment of that event, or as missing.
void answer_requester(Tape tape) {
    const DatagramSocket server{on_loopback(), DatagramSocket::Role::listens};
    TestBench bench{registry().at("fragment_requester"),
                    fmt::format(R"({{"servers": [{{"port": {}, "sources": [1, 2]}}], "format": "raw", "max_size": 16,
                                     "retry_after": 3600}})",
                                port_of(server)),
                    {{.content = Content::events}}};
    bench.input().open_event(0, 0, {});
    bench.input().close_event(0, 0, {});
    bench.run();
    sockaddr_in6 requester{};
    pollfd asked{server.descriptor(), POLLIN};
    while (!server.receive({}, &requester)) {
        ::poll(&asked, 1, 10);
    }
    for (int count = 0; count < 16 && !tape.empty(); ++count) {
        server.send(tape.piece(), {}, &requester);
    }
    for (const SourceId source : {1, 2}) {
        server.send(bytes_of(FragmentAnswer{.header = {.source = source}}), {}, &requester);
    }
    while (bench.records(Kind::event_close).empty()) {
        bench.run();
    }
    std::multiset<SourceId> sources;
    for (const auto& fragment : bench.records(Kind::fragment)) {
        require(fragment.sequence == 0 && fragment.size <= 16);
        sources.insert(fragment.source);
    }
    for (const auto& missing : bench.records(Kind::event_close).front().items<Missing>()) {
        sources.insert(missing.source);
    }
    require(sources == std::multiset<SourceId>{1, 2});
}

const Target server_target{"fragment_request", requests, ask_server};
const Target requester_target{"fragment_answer", answers, answer_requester};

}  // namespace
}  // namespace daqling::fuzz
