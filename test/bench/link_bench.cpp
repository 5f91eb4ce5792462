// Records of 7200 B over TCP on loopback, with both ends free to use all cores. Each is made by a copy at one end, and
// has its number checked at the other.

#include <zmq.hpp>

#include "daqling_core/control/controller.hpp"
#include "test/bench/contest.hpp"
#include "test/bench/temporary_folder.hpp"

namespace daqling::bench {
namespace {

constexpr std::size_t record_bytes = 7200;
constexpr Duration time_to_fill_queues = std::chrono::milliseconds{150};

using Tally = std::atomic<std::uint64_t>;

class NumberedSource : public Source {
public:
    struct Settings {};

    static void describe(Description<Settings>& /*module*/) {}
    static void plan(const Settings& /*settings*/, Planner& planner) {
        planner.set_output({.max_payload = record_bytes});
    }

    NumberedSource(const Settings& /*settings*/, Context& /*context*/) {}

    Progress generate(Output& output) override {
        for (std::size_t bytes = 0; bytes < bytes_between_watermarks; bytes += record_bytes) {
            std::memcpy(payload_.data(), &number_, sizeof number_);
            output.write({.sequence = number_, .timestamp = number_}, payload_);
            ++number_;
        }
        output.watermark(number_);
        return Progress::busy();
    }

private:
    std::array<std::byte, record_bytes> payload_{};
    std::uint64_t number_ = 0;
};

void check_number(const void* payload, std::size_t size, Tally& tally) {
    const std::uint64_t expected = tally.load(std::memory_order_relaxed);
    if (size != record_bytes || std::memcmp(payload, &expected, sizeof expected) != 0) {
        throw Error{"record {} is not what was sent", expected};
    }
    tally.store(expected + 1, std::memory_order_relaxed);
}

class NumberedSink : public Sink {
public:
    struct Settings {};

    static void describe(Description<Settings>& /*module*/) {}

    NumberedSink(const Settings& /*settings*/, Context& /*context*/, Tally* tally) : tally_{*tally} {}

    void consume(const Record& record) override { check_number(record.payload().data(), record.size, tally_); }

private:
    Tally& tally_;
};

/// In Gb/s.
double watch_rate(const Tally& tally, const Options& options) {
    std::this_thread::sleep_for(time_to_fill_queues);
    const auto start = Clock::now();
    const std::uint64_t before = tally;
    std::this_thread::sleep_for(from_seconds(options.seconds));
    return static_cast<double>((tally - before) * record_bytes * 8) / to_seconds(Clock::now() - start) / 1e9;
}

/// A whole system with its default rings and queue: from one ring through the link into another.
double through_link(bool encrypts, const Options& options) {
    Tally tally = 0;
    Registry registry;
    registry.add<NumberedSource>("source");
    registry.add<NumberedSink>("sink", &tally);
    const std::string topology = fmt::format(R"({{
        "hosts": {{"near": {{"address": "127.0.0.2"}}, "far": {{"address": "127.0.0.3"}}}}, "network": {{"encrypt": {}}},
        "modules": {{"source": {{"type": "source", "host": "near"}},
                     "sink": {{"type": "sink", "host": "far", "inputs": ["source"]}}}}}})",
                                             encrypts);
    const TemporaryFolder folder;
    Controller system{plan_text(topology, registry), {.output = folder.path()}};
    system.configure();
    system.start();
    const double rate = watch_rate(tally, options);
    system.stop();
    if (!system.report().at("status").is("clean")) {
        throw Error{"the link's run was not clean: {}", system.report().at("problems").dump()};
    }
    return rate;
}

double through_messages(bool encrypts, const Options& options) {
    zmq::context_t near;
    zmq::context_t far;
    zmq::socket_t push{near, zmq::socket_type::push};
    zmq::socket_t pull{far, zmq::socket_type::pull};
    push.set(zmq::sockopt::linger, 0);
    push.set(zmq::sockopt::sndtimeo, 50);
    pull.set(zmq::sockopt::rcvtimeo, 50);
    if (encrypts) {
        const Keys keys = Keys::make();
        pull.set(zmq::sockopt::curve_server, true);
        pull.set(zmq::sockopt::curve_secretkey, keys.secret_key);
        push.set(zmq::sockopt::curve_serverkey, keys.public_key);
        push.set(zmq::sockopt::curve_publickey, keys.public_key);
        push.set(zmq::sockopt::curve_secretkey, keys.secret_key);
    }
    pull.bind("tcp://127.0.0.3:*");
    push.connect(pull.get(zmq::sockopt::last_endpoint));
    Tally tally = 0;
    const std::jthread sender{[&](const std::stop_token& token) {
        std::array<std::byte, record_bytes> payload{};
        for (std::uint64_t number = 0; !token.stop_requested();) {
            std::memcpy(payload.data(), &number, sizeof number);
            number += push.send(zmq::buffer(payload), zmq::send_flags::none) ? 1 : 0;
        }
    }};
    const std::jthread receiver{[&](const std::stop_token& token) {
        for (zmq::message_t message; !token.stop_requested();) {
            if (pull.recv(message)) {
                check_number(message.data(), message.size(), tally);
            }
        }
    }};
    return watch_rate(tally, options);
}

}  // namespace

void bench_link(const Options& options) {
    hold_contest("link between hosts, 7200 B, not encrypted", "Gb/s",
                 {{"link", [&] { return through_link(false, options); }},
                  {"ZeroMQ tcp, a message a record", [&] { return through_messages(false, options); }, 2},
                  {"the same link, encrypted", [&] { return through_link(true, options); }},
                  {"ZeroMQ tcp with CURVE", [&] { return through_messages(true, options); }}},
                 options);
}

}  // namespace daqling::bench
