#include "modules/publisher/broadcast.hpp"

#include <algorithm>

#include "daqling_core/platform/blocked_signals.hpp"
#include "daqling_core/platform/thread.hpp"

namespace daqling {
namespace {

constexpr int wire_version = 1;
constexpr std::string_view status_topic = "status/";
constexpr std::chrono::milliseconds between_looks{100};
/// At shutdown, for subscribers to get what is queued.
constexpr int linger_milliseconds = 1000;
/// A subscriber sends nothing but topics, and its side of the handshake.
constexpr std::int64_t longest_incoming_bytes = 4096;
/// So that one who subscribes without end cannot keep the socket from the module.
constexpr int subscriptions_in_one_look = 1000;

/// Stands before a payload that ZeroMQ has yet to free.
struct Charge {
    std::atomic<std::uint64_t>* account;
    std::uint64_t bytes;
};

void release_payload(void* /*payload*/, void* block) {
    const auto* charge = static_cast<const Charge*>(block);
    *charge->account -= charge->bytes;
    ::operator delete(block);
}

}  // namespace

Broadcast::Broadcast(const PublisherSettings& settings)
    : memory_bytes_{settings.memory.bytes}, socket_{context_, zmq::socket_type::xpub} {
    socket_.set(zmq::sockopt::sndhwm, settings.queue);
    socket_.set(zmq::sockopt::linger, linger_milliseconds);
    socket_.set(zmq::sockopt::maxmsgsize, longest_incoming_bytes);
    socket_.set(zmq::sockopt::xpub_verbose, true);
    socket_.set(zmq::sockopt::ipv6, !settings.address.is_v4());
    const std::string host = settings.address.text();
    try {
        socket_.bind(fmt::format("tcp://{}:{}", settings.address.is_v4() ? host : '[' + host + ']', settings.port));
    } catch (const zmq::error_t& error) {
        const bool foreign = error.num() == EADDRNOTAVAIL || error.num() == ENODEV;
        throw Error{"cannot publish on {} port {}: {}. {}", host, settings.port, error.what(),
                    foreign ? R"("address" must be one of this host's own)" : R"(Choose another "port")"};
    }
    const BlockedSignals blocked;
    server_ = std::jthread{[this](const std::stop_token& stop) { serve(stop); }};
}

void Broadcast::begin_run(std::uint64_t number, Value streams) {
    const std::scoped_lock lock{mutex_};
    topics_.clear();
    read_subscriptions();
    run_ = number;
    running_ = true;
    streams_ = std::move(streams);
    send_status();
}

void Broadcast::end_run() {
    const std::scoped_lock lock{mutex_};
    if (std::exchange(running_, false)) {
        send_status();
    }
}

Broadcast::Topic& Broadcast::topic(const std::string& name) {
    const std::scoped_lock lock{mutex_};
    Topic& topic = topics_[name];
    topic.name = name;
    topic.wanted = has_subscription(name);
    return topic;
}

bool Broadcast::is_wanted(const Topic& topic) {
    const std::scoped_lock lock{mutex_};
    if (failure_) {
        std::rethrow_exception(failure_);
    }
    return topic.wanted;
}

Broadcast::Outcome Broadcast::send(const Topic& topic, std::string_view header, std::span<const std::byte> payload) {
    if (const std::uint64_t queued = queued_bytes_; queued > 0 && queued + payload.size() > memory_bytes_) {
        return Outcome::no_memory;
    }
    auto copy = counted_copy(payload);
    const std::scoped_lock lock{mutex_};
    // ZeroMQ tells of a full queue only if it is forbidden to drop. The other subscribers must still get the message.
    socket_.set(zmq::sockopt::xpub_nodrop, true);
    const bool fits = send_frame(zmq::message_t{topic.name}, ZMQ_SNDMORE);
    socket_.set(zmq::sockopt::xpub_nodrop, false);
    if (!fits) {
        send_frame(zmq::message_t{topic.name}, ZMQ_SNDMORE);
    }
    send_frame(zmq::message_t{header}, ZMQ_SNDMORE);
    send_frame(std::move(copy), 0);
    return fits ? Outcome::sent : Outcome::overflowed;
}

void Broadcast::serve(const std::stop_token& stop) {
    name_this_thread("subscriptions");
    std::unique_lock lock{mutex_};
    try {
        while (!never_notified_.wait_for(lock, stop, between_looks, [&] { return stop.stop_requested(); })) {
            read_subscriptions();
        }
    } catch (const std::exception&) {
        failure_ = std::current_exception();
    }
}

void Broadcast::read_subscriptions() {
    bool greet = false;
    int count = 0;
    for (zmq::message_t message; count < subscriptions_in_one_look; ++count) {
        if (::zmq_msg_recv(message.handle(), socket_.handle(), ZMQ_DONTWAIT) < 0) {
            break;
        }
        // Every subscription is passed on, but only the last one to end.
        const auto text = message.to_string_view();
        if (text.starts_with('\1')) {
            subscriptions_.emplace(text.substr(1));
            greet = greet || status_topic.starts_with(text.substr(1));
        } else if (text.starts_with('\0')) {
            subscriptions_.erase(std::string{text.substr(1)});
        }
    }
    if (count > 0) {
        for (auto& [name, topic] : topics_) {
            topic.wanted = has_subscription(name);
        }
    }
    if (greet) {
        send_status();
    }
}

bool Broadcast::has_subscription(std::string_view topic) const {
    for (std::size_t length = 0; length <= topic.size(); ++length) {
        if (subscriptions_.contains(topic.substr(0, length))) {
            return true;
        }
    }
    return false;
}

void Broadcast::send_status() {
    Value messages = Value::object();
    for (const auto& [name, topic] : topics_) {
        messages.add(name, topic.messages.load());
    }
    const Value status = Value::object({{"version", wire_version},
                                        {"run", run_},
                                        {"running", running_},
                                        {"messages", std::move(messages)},
                                        {"streams", streams_}});
    send_frame(zmq::message_t{status_topic}, ZMQ_SNDMORE);
    send_frame(zmq::message_t{status.dump()}, ZMQ_SNDMORE);
    send_frame({}, 0);
}

bool Broadcast::send_frame(zmq::message_t frame, int flags) {
    while (::zmq_msg_send(frame.handle(), socket_.handle(), flags | ZMQ_DONTWAIT) < 0) {
        if (errno == EAGAIN) {
            return false;
        }
        if (errno != EINTR) {
            throw Error{"cannot publish: {}", ::zmq_strerror(errno)};
        }
    }
    return true;
}

zmq::message_t Broadcast::counted_copy(std::span<const std::byte> payload) {
    if (payload.empty()) {
        return {};
    }
    auto* charge = new (::operator new(sizeof(Charge) + payload.size())) Charge{&queued_bytes_, payload.size()};
    std::memcpy(static_cast<void*>(charge + 1), payload.data(), payload.size());
    queued_bytes_ += payload.size();
    return {charge + 1, payload.size(), release_payload, charge};
}

}  // namespace daqling
