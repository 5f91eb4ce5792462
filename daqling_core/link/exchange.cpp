#include "daqling_core/link/exchange.hpp"

#include <sys/epoll.h>

#include <array>
#include <zmq_addon.hpp>

#include "daqling_core/link/zeromq.hpp"
#include "daqling_core/platform/blocked_signals.hpp"
#include "daqling_core/platform/thread.hpp"

namespace daqling {
namespace {

constexpr int most_sockets = 16384;
constexpr const char* realm = "daqling";
/// TCP waits ever longer between its tries, so after an outage a new connection is quicker than the old one.
constexpr int longest_unacknowledged_ms = 2500;
constexpr int longest_connect_ms = 1000;

/// In a time that does not tell where they differ.
bool is_same_secret(std::string_view given, std::string_view known) {
    unsigned difference = given.size() == known.size() ? 0 : 1;
    for (std::size_t index = 0; index < std::min(given.size(), known.size()); ++index) {
        difference |= static_cast<unsigned char>(given[index] ^ known[index]);
    }
    return difference == 0;
}

}  // namespace

Exchange::Exchange(Keys keys, int io_threads)
    : keys_{std::move(keys)},
      context_{io_threads, most_sockets},
      door_{context_, zmq::socket_type::rep},
      epoll_{File::adopt(::epoll_create1(EPOLL_CLOEXEC), "epoll")} {
    door_.set(zmq::sockopt::linger, 0);
    door_.bind("inproc://zeromq.zap.01");
    const BlockedSignals blocked;
    thread_ = std::thread{&Exchange::attend, this};
}

Exchange::~Exchange() {
    context_.shutdown();
    thread_.join();
}

zmq::socket_t Exchange::make_socket(zmq::socket_type type, SocketTerms terms, bool is_ipv6) {
    zmq::socket_t socket{context_, type};
    socket.set(zmq::sockopt::linger, 0);
    socket.set(zmq::sockopt::ipv6, is_ipv6);
    socket.set(zmq::sockopt::maxmsgsize, static_cast<std::int64_t>(terms.largest_message + 1024));
    socket.set(zmq::sockopt::tcp_maxrt, longest_unacknowledged_ms);
    socket.set(zmq::sockopt::connect_timeout, longest_connect_ms);
    socket.set(zmq::sockopt::tcp_keepalive, 1);  // It clears away connections that the peer has given up.
    socket.set(zmq::sockopt::tcp_keepalive_idle, 5);
    socket.set(zmq::sockopt::tcp_keepalive_intvl, 1);
    return socket;
}

PeerSocket Exchange::listen(const std::string& address, PortRange ports, SocketTerms terms) {
    const bool is_ipv6 = address.find(':') != std::string::npos;
    zmq::socket_t socket = make_socket(zmq::socket_type::router, terms, is_ipv6);
    socket.set(zmq::sockopt::zap_domain, realm);
    if (terms.encrypts) {
        socket.set(zmq::sockopt::curve_server, true);
        socket.set(zmq::sockopt::curve_secretkey, keys_.secret_key);
    } else {
        socket.set(zmq::sockopt::plain_server, true);
    }
    const std::string host = is_ipv6 ? '[' + address + ']' : address;
    for (unsigned port = ports.first; port <= ports.last; ++port) {
        if (::zmq_bind(socket.handle(), fmt::format("tcp://{}:{}", host, port).c_str()) == 0) {
            std::string endpoint = socket.get(zmq::sockopt::last_endpoint);
            return {std::move(socket), std::move(endpoint)};
        }
        if (errno == EADDRNOTAVAIL || errno == ENODEV) {
            throw Error{R"(cannot listen at {}: no interface of this host has that "address")", address};
        }
        if (errno != EADDRINUSE) {
            throw Error{"cannot listen at {}: {}", address, ::zmq_strerror(errno)};
        }
    }
    throw Error{R"(cannot listen at {}: the ports from {} to {} are all taken. Widen "ports")", address, ports.first,
                ports.last};
}

PeerSocket Exchange::connect(const std::string& endpoint, SocketTerms terms, const Keys* keys) {
    const Keys& used = keys != nullptr ? *keys : keys_;
    zmq::socket_t socket = make_socket(zmq::socket_type::dealer, terms, endpoint.find('[') != std::string::npos);
    if (terms.encrypts) {
        socket.set(zmq::sockopt::curve_serverkey, used.public_key);
        socket.set(zmq::sockopt::curve_publickey, used.public_key);
        socket.set(zmq::sockopt::curve_secretkey, used.secret_key);
    } else {
        socket.set(zmq::sockopt::plain_username, realm);
        socket.set(zmq::sockopt::plain_password, used.password);
    }
    if (::zmq_connect(socket.handle(), endpoint.c_str()) != 0) {
        throw Error{"cannot connect to {}: {}", endpoint, ::zmq_strerror(errno)};
    }
    return {std::move(socket)};
}

void Exchange::watch(PeerSocket& peer, const std::function<void()>& wake) {
    const int descriptor = peer.socket.get(zmq::sockopt::fd);
    const std::scoped_lock lock{mutex_};
    const bool is_new = watchers_.try_emplace(descriptor, wake).second;
    epoll_event event{.events = EPOLLIN | EPOLLONESHOT, .data = {.fd = descriptor}};
    if (::epoll_ctl(epoll_.descriptor(), is_new ? EPOLL_CTL_ADD : EPOLL_CTL_MOD, descriptor, &event) != 0) {
        throw Error{"cannot watch a socket: {}", system_message()};
    }
}

void Exchange::forget(PeerSocket& peer) {
    int descriptor = -1;
    std::size_t size = sizeof descriptor;
    ::zmq_getsockopt(peer.socket.handle(), ZMQ_FD, &descriptor, &size);
    const std::scoped_lock lock{mutex_};
    if (watchers_.erase(descriptor) > 0) {
        ::epoll_ctl(epoll_.descriptor(), EPOLL_CTL_DEL, descriptor, nullptr);
    }
}

void Exchange::attend() {
    name_this_thread("exchange");
    std::array<zmq::pollitem_t, 2> items{
        {{door_.handle(), 0, ZMQ_POLLIN, 0}, {nullptr, epoll_.descriptor(), ZMQ_POLLIN, 0}}};
    try {
        while (true) {
            despite_signals([&] { return zmq::poll(items); });
            if (items[0].revents != 0) {
                judge_visitor();
            }
            if (items[1].revents != 0) {
                wake_watchers();
            }
        }
    } catch (const zmq::error_t&) {
        // The exchange is being destroyed. The door stays bound, though unanswered: where there is none, ZeroMQ admits
        // any CURVE client that knows the public key.
        return;
    }
}

void Exchange::judge_visitor() {
    // ZeroMQ's RFC 27: version, id, domain, address, identity, mechanism, and then the credentials.
    std::vector<zmq::message_t> request;
    (void)zmq::recv_multipart(door_, std::back_inserter(request));
    const auto word = [&](std::size_t index) {
        return index < request.size() ? request[index].to_string_view() : std::string_view{};
    };
    std::array<char, 32> own_key{};
    ::zmq_z85_decode(reinterpret_cast<std::uint8_t*>(own_key.data()), keys_.public_key.c_str());
    const bool is_peer = word(5) == "CURVE" ? is_same_secret(word(6), {own_key.data(), own_key.size()})
                                            : word(5) == "PLAIN" && is_same_secret(word(7), keys_.password);
    const std::array<std::string_view, 6> answer{"1.0", word(1), is_peer ? "200" : "400", "", "", ""};
    for (const auto& part : answer) {
        (void)door_.send(zmq::buffer(part), &part == &answer.back() ? zmq::send_flags::none : zmq::send_flags::sndmore);
    }
}

void Exchange::wake_watchers() {
    std::array<epoll_event, 64> events{};
    const int count = ::epoll_wait(epoll_.descriptor(), events.data(), events.size(), 0);
    const std::scoped_lock lock{mutex_};
    for (const auto& event : std::span{events}.first(static_cast<std::size_t>(std::max(count, 0)))) {
        if (const auto found = watchers_.find(event.data.fd); found != watchers_.end()) {
            found->second();
        }
    }
}

}  // namespace daqling
