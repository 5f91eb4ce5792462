#pragma once

#include <atomic>
#include <condition_variable>
#include <map>
#include <mutex>
#include <set>
#include <thread>
#include <zmq.hpp>

#include "modules/publisher/publisher_settings.hpp"

namespace daqling {

/// A publisher's socket, and the count of each topic's messages. It never waits for a subscriber.
///
/// A thread of its own answers subscriptions with the status, so that a subscriber can know, also between runs, that it
/// will miss nothing from then on. Any one other thread may use it.
class Broadcast {
public:
    struct Topic {
        std::string name;
        std::atomic<std::uint64_t> messages = 0;  ///< In this run, whatever has become of them.
        bool wanted = false;
    };

    enum class Outcome : std::uint8_t {
        sent,
        overflowed,  ///< Sent, but a subscriber's queue is full: it misses this and more, until it has caught up.
        no_memory,
    };

    explicit Broadcast(const PublisherSettings& settings);

    /// Forgets the topics of the last run.
    void begin_run(std::uint64_t number, Value streams);
    void end_run();

    /// Valid until the next run begins.
    Topic& topic(const std::string& name);
    /// Whether anybody has subscribed to it.
    bool is_wanted(const Topic& topic);
    Outcome send(const Topic& topic, std::string_view header, std::span<const std::byte> payload);

private:
    void serve(const std::stop_token& stop);
    void read_subscriptions();
    [[nodiscard]] bool has_subscription(std::string_view topic) const;
    void send_status();
    /// Returns false if ZeroMQ refuses it for a full queue.
    bool send_frame(zmq::message_t frame, int flags);
    zmq::message_t counted_copy(std::span<const std::byte> payload);

    std::uint64_t memory_bytes_;
    std::atomic<std::uint64_t> queued_bytes_ = 0;  ///< It outlives the context, whose thread frees the messages.
    zmq::context_t context_;

    std::mutex mutex_;  ///< For all below.
    zmq::socket_t socket_;
    std::set<std::string, std::less<>> subscriptions_;
    std::map<std::string, Topic> topics_;
    Value run_;
    bool running_ = false;
    Value streams_ = Value::object();
    std::exception_ptr failure_;
    std::condition_variable_any never_notified_;
    std::jthread server_;
};

}  // namespace daqling
