// Events from 8 sources of 200 B. One process sends each source's fragments by a link of its own, and another builds
// them: our builder from rings into a ring, or a hash map from ZeroMQ sockets into a buffer, as DAQling does.

#include <unordered_map>
#include <zmq.hpp>

#include "daqling_core/control/controller.hpp"
#include "test/bench/contest.hpp"
#include "test/bench/core_distance.hpp"
#include "test/bench/temporary_folder.hpp"
#include "test/bench/two_processes.hpp"

namespace daqling::bench {
namespace {

constexpr std::size_t sources = 8;
constexpr std::size_t fragment_bytes = 200;
constexpr Duration time_to_settle = std::chrono::milliseconds{30};

/// A whole system, with an emulator for each source on one core and the builder on the other.
double through_builder(const Options& options) {
    const auto cpus = allowed_cpus();
    Value modules = Value::object();
    Value inputs = Value::list();
    for (std::size_t source = 0; source < sources; ++source) {
        const Value settings = Value::object({{"source_offset", source}, {"size", fragment_bytes}, {"rate", "max"}});
        inputs.push(fmt::format("source{}", source));
        modules.add(
            fmt::format("source{}", source),
            Value::object({{"type", "emulator"}, {"settings", settings}, {"cpus", cpus.front()}, {"ring", "1MiB"}}));
    }
    modules.add(
        "builder",
        Value::object({{"type", "event_builder"}, {"inputs", inputs}, {"cpus", cpus.back()}, {"ring", "8MiB"}}));
    const Registry registry;
    const TemporaryFolder folder;
    Controller system{plan_text(Value::object({{"modules", modules}}).dump(), registry), {.output = folder.path()}};
    system.configure();
    system.start();
    const auto count = [&](const char* name) {
        return system.status().at("modules").at("builder").at("counters").at(name).as_number();
    };
    std::this_thread::sleep_for(time_to_settle);
    const auto start = Clock::now();
    const double before = count("events");
    std::this_thread::sleep_for(from_seconds(options.seconds));
    const double rate = (count("events") - before) / to_seconds(Clock::now() - start);
    const bool all_complete = count("incomplete") == 0;
    system.stop();
    if (!all_complete || !system.report().at("status").is("clean")) {
        throw Error{"the builder's run was not clean: {}", system.report().at("problems").dump()};
    }
    return rate / 1e6;
}

struct MapResult {
    std::atomic<bool> is_over;
    double rate;
};

std::vector<zmq::socket_t> make_sockets(zmq::context_t& context, const TemporaryFolder& folder, bool sends) {
    std::vector<zmq::socket_t> sockets;
    for (std::size_t source = 0; source < sources; ++source) {
        auto& socket = sockets.emplace_back(context, zmq::socket_type::pair);
        socket.set(zmq::sockopt::linger, 0);
        socket.set(zmq::sockopt::sndtimeo, 50);
        const std::string address = fmt::format("ipc://{}/{}", folder.path().string(), source);
        sends ? socket.connect(address) : socket.bind(address);
    }
    return sockets;
}

void send_messages(const TemporaryFolder& folder, const SharedWithChildren<MapResult>& outcome) {
    zmq::context_t context;
    auto sockets = make_sockets(context, folder, true);
    std::array<std::byte, fragment_bytes> fragment{};
    for (std::uint64_t number = 0; !outcome->is_over; ++number) {
        std::memcpy(fragment.data(), &number, sizeof number);
        for (auto& socket : sockets) {
            while (!socket.send(zmq::buffer(fragment), zmq::send_flags::none) && !outcome->is_over) {
            }
        }
    }
}

void build_in_a_map(const TemporaryFolder& folder, const SharedWithChildren<MapResult>& outcome, double seconds) {
    zmq::context_t context;
    auto sockets = make_sockets(context, folder, false);
    std::unordered_map<std::uint64_t, std::vector<zmq::message_t>> open;
    std::vector<std::byte> event;
    const auto build_for = [&](Duration time) {
        double events = 0;
        const auto start = Clock::now();
        while (Clock::now() < start + time) {
            for (auto& socket : sockets) {
                zmq::message_t message;
                if (!socket.recv(message)) {
                    continue;
                }
                const auto entry = open.try_emplace(*message.data<std::uint64_t>()).first;
                entry->second.push_back(std::move(message));
                if (entry->second.size() == sources) {
                    event.clear();
                    for (const auto& each : entry->second) {
                        event.insert(event.end(), each.data<std::byte>(), each.data<std::byte>() + each.size());
                    }
                    open.erase(entry);
                    ++events;
                }
            }
        }
        return events / to_seconds(Clock::now() - start);
    };
    build_for(std::chrono::nanoseconds{1000});  // Until all are connected.
    build_for(time_to_settle);
    outcome->rate = build_for(from_seconds(seconds));
    outcome->is_over = true;
}

double through_zeromq(const Options& options) {
    const TemporaryFolder folder;
    const SharedWithChildren<MapResult> outcome;
    run_on_two_cores([&] { send_messages(folder, outcome); },
                     [&] { build_in_a_map(folder, outcome, options.seconds); });
    return outcome->rate / 1e6;
}

}  // namespace

void bench_builder(const Options& options) {
    CoreDistance distance;
    const auto ours = [&] {
        distance.measure();
        return through_builder(options);
    };
    hold_contest("event_builder, 8 sources of 200 B", "M/s",
                 {{"event_builder", ours}, {"ZeroMQ and a hash map", [&] { return through_zeromq(options); }, 10}},
                 options);
    distance.print();
}

}  // namespace daqling::bench
