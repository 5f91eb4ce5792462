// Records from one process to another. Every transport carries the same messages: the sender copies each one in, and
// the receiver reads every cache line of it and checks what it got.

#include <boost/interprocess/ipc/message_queue.hpp>
#include <thread>
#include <zmq.hpp>

#include "daqling_core/module/planner.hpp"
#include "daqling_core/node/workspace.hpp"
#include "daqling_core/ring/ring_reader.hpp"
#include "daqling_core/ring/ring_writer.hpp"
#include "test/bench/contest.hpp"
#include "test/bench/core_distance.hpp"
#include "test/bench/two_processes.hpp"

namespace daqling::bench {
namespace {

constexpr std::size_t ring_bytes = 8U << 20U;
constexpr std::size_t cache_line = 64;
constexpr Duration long_wait = std::chrono::seconds{1};

struct Outcome {
    Doorbell sender;
    Doorbell receiver;
    std::atomic<bool> listening;
    std::atomic<std::uint64_t> sent;
    std::uint64_t received;
    double seconds;
};

/// One turn of one transport.
class Turn {
public:
    Turn(std::size_t size, double seconds) : size_{size}, length_{from_seconds(seconds)} {}

    [[nodiscard]] std::size_t size() const { return size_; }
    [[nodiscard]] Outcome& outcome() const { return *outcome_.operator->(); }

    /// Calls `send` with a message and its number until the time is up, and `end_batch` after each batch.
    template <typename Send, typename EndBatch>
    void send_all(Send send, EndBatch end_batch) const {
        const std::vector message(size_, std::byte{1});
        const std::size_t batch = bytes_between_watermarks / record_stride(size_);
        while (!outcome_->listening) {
            ::sched_yield();
        }
        std::uint64_t number = 0;
        for (const auto end = Clock::now() + length_; Clock::now() < end; end_batch()) {
            for (std::size_t i = 0; i < batch; ++i) {
                send(message, number++);
            }
        }
        outcome_->sent = number;
    }

    /// For transports that take a buffer. An empty message is the end.
    template <typename Send>
    void send_buffers(Send send) const {
        std::vector buffer(size_, std::byte{1});
        send_all(
            [&](const auto& /*message*/, std::uint64_t number) {
                std::memcpy(buffer.data(), &number, sizeof number);
                send(buffer.data(), buffer.size());
            },
            [] {});
        send(buffer.data(), 0);
    }

    void receive(std::span<const std::byte> message) {
        if (received_ == 0) {
            first_ = Clock::now();
        }
        std::uint64_t number = 0;
        std::memcpy(&number, message.data(), sizeof number);
        std::size_t ones = 0;
        for (std::size_t offset = cache_line - 1; offset < message.size(); offset += cache_line) {
            ones += std::to_integer<std::size_t>(message[offset]);
        }
        if (number != received_++ || message.size() != size_ || ones != size_ / cache_line) {
            throw Error{"message {} is not what was sent", received_ - 1};
        }
    }

    /// Returns messages per second.
    double run(const std::function<void()>& sender, const std::function<void()>& receiver) {
        run_on_two_cores(sender, [&] {
            receiver();
            outcome_->seconds = to_seconds(Clock::now() - first_);
            outcome_->received = received_;
        });
        if (outcome_->received != outcome_->sent) {
            throw Error{"{} messages were sent, and {} received", outcome_->sent.load(), outcome_->received};
        }
        return static_cast<double>(outcome_->received) / outcome_->seconds;
    }

private:
    std::size_t size_;
    Duration length_;
    SharedWithChildren<Outcome> outcome_;
    std::uint64_t received_ = 0;
    Clock::time_point first_;
};

double through_ring(Turn& turn) {
    const auto ring = Ring::create({}, ring_bytes, 1);
    Outcome& bells = turn.outcome();
    const auto sender = [&] {
        ring->prefault();
        RingWriter writer{ring, {&bells.receiver}};
        const auto send = [&](const std::vector<std::byte>& message, std::uint64_t number) {
            std::byte* payload = nullptr;
            while ((payload = writer.try_reserve(message.size())) == nullptr) {
                bells.sender.wait(Doorbell::space, long_wait, [&] { return writer.has_room(message.size()); });
            }
            std::memcpy(payload, message.data(), message.size());
            std::memcpy(payload, &number, sizeof number);
            writer.commit({.size = static_cast<std::uint32_t>(message.size()), .sequence = number});
        };
        turn.send_all(send, [&] { writer.publish(); });
        writer.finish(1);
    };
    const auto receiver = [&] {
        ring->prefault();
        RingReader reader{ring, 1, 0, &bells.sender};
        bells.listening = true;
        while (!reader.ended()) {
            if (reader.peek() == nullptr) {
                bells.receiver.wait(Doorbell::data, long_wait, [&] { return reader.has_news(); });
            }
            reader.poll();
            const Position batch_end = reader.position() + ring_bytes / 8;
            while (const Record* record = reader.position() < batch_end ? reader.peek() : nullptr) {
                turn.receive(record->payload());
                reader.pop(*record);
            }
            reader.release(reader.position());
        }
    };
    return turn.run(sender, receiver);
}

double through_zeromq(Turn& turn) {
    const auto workspace = Workspace::create("/dev/shm");
    const std::string endpoint = "ipc://" + (workspace.folder() / "bench.sock").string();
    const auto sender = [&] {
        zmq::context_t context;
        zmq::socket_t socket{context, zmq::socket_type::push};
        while (!turn.outcome().listening) {
            ::sched_yield();
        }
        socket.connect(endpoint);
        turn.send_buffers([&](const void* data, std::size_t size) { (void)socket.send(zmq::buffer(data, size)); });
        // Over ipc, a receiver whose queue is full drops what is still in the kernel when the sender closes.
        while (turn.outcome().listening) {
            std::this_thread::sleep_for(std::chrono::milliseconds{1});
        }
    };
    const auto receiver = [&] {
        zmq::context_t context;
        zmq::socket_t socket{context, zmq::socket_type::pull};
        socket.bind(endpoint);
        turn.outcome().listening = true;
        for (zmq::message_t message; socket.recv(message) && !message.empty();) {
            turn.receive({message.data<std::byte>(), message.size()});
        }
        turn.outcome().listening = false;
    };
    return turn.run(sender, receiver);
}

double through_boost(Turn& turn) {
    using boost::interprocess::message_queue;
    constexpr std::size_t depth = 64;  // It is faster so than at the size of the ring.
    const std::string name = fmt::format("daq-bench-{}", ::getpid());
    message_queue queue{boost::interprocess::create_only, name.c_str(), depth, turn.size(), {0600}};
    message_queue::remove(name.c_str());
    const auto sender = [&] {
        turn.send_buffers([&](const void* data, std::size_t size) { queue.send(data, size, 0); });
    };
    const auto receiver = [&] {
        std::vector<std::byte> buffer(turn.size());
        std::size_t size = 0;
        unsigned priority = 0;
        turn.outcome().listening = true;
        while (queue.receive(buffer.data(), buffer.size(), size, priority), size > 0) {
            turn.receive({buffer.data(), size});
        }
    };
    return turn.run(sender, receiver);
}

}  // namespace

void bench_ring(const Options& options) {
    CoreDistance distance;
    const auto contestant = [&](std::string name, double (*transport)(Turn&), std::size_t size, double scale,
                                std::optional<double> target = {}) {
        const auto measure = [&, transport, size, scale] {
            if (transport == through_ring) {
                distance.measure();
            }
            Turn turn{size, options.seconds};
            return transport(turn) * scale;
        };
        return Contestant{std::move(name), measure, target};
    };
    constexpr double gigabits = 7200 * 8 / 1e9;
    hold_contest(
        "ring, 7200 B records", "Gb/s",
        {contestant("ring", through_ring, 7200, gigabits), contestant("ZeroMQ ipc", through_zeromq, 7200, gigabits, 10),
         contestant("Boost message_queue", through_boost, 7200, gigabits, 2)},
        options);
    hold_contest("ring, 64 B records", "M/s",
                 {contestant("ring", through_ring, 64, 1e-6), contestant("ZeroMQ ipc", through_zeromq, 64, 1e-6, 8)},
                 options);
    distance.print();
}

}  // namespace daqling::bench
