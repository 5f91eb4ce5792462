#include "test/bench/reception.hpp"

#include <netinet/udp.h>

#include "daqling_core/control/controller.hpp"
#include "modules/counter_packets/counter_packet.hpp"
#include "modules/packet_path/endpoint.hpp"
#include "test/bench/temporary_folder.hpp"

namespace daqling::bench {
namespace {

constexpr std::size_t memory_bytes = 32U << 20U;
constexpr std::size_t longest_frame = 16384;
constexpr Duration warm_up = std::chrono::milliseconds{50};

template <typename Condition>
void sleep_until(Condition condition) {
    while (!condition()) {
        std::this_thread::sleep_for(std::chrono::milliseconds{1});
    }
}

double cpu_seconds_of_this_process() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

}  // namespace

Reception::Result Reception::run(const std::function<void()>& sender, const std::function<void()>& receiver) {
    run_on_two_cores(sender, [&] {
        const std::shared_ptr<void> end{nullptr, [this](void* /*none*/) { shared_->stage = ended; }};
        receiver();
    });
    return shared_->result;
}

void Reception::await_receiver() const {
    sleep_until([this] { return shared_->stage >= listening; });
}

void Reception::await_receivers_end() const {
    shared_->sender_rests = true;
    sleep_until([this] { return shared_->stage == ended; });
}

void Reception::measure(const std::function<std::uint64_t(Duration)>& spend) {
    shared_->stage = listening;
    while (spend(warm_up) == 0) {
    }
    const std::uint64_t before = spend(warm_up);
    const auto start = Clock::now();
    const double cpu_before = cpu_seconds_of_this_process();
    const double gigabytes = static_cast<double>(spend(length_) - before) / 1e9;
    shared_->result = {8 * gigabytes / to_seconds(Clock::now() - start),
                       gigabytes / (cpu_seconds_of_this_process() - cpu_before)};
    shared_->stage = measured;
    sleep_until([this] { return shared_->sender_rests.load(); });
}

void Reception::receive_through(const std::string& type, const Value& settings) {
    Value reader = Value::object({{"type", type}, {"settings", settings}, {"ring", std::uint64_t{memory_bytes}}});
    reader.find("settings")->add("format", "counter");
    const Registry registry;
    const TemporaryFolder folder;
    Controller system{plan_text(Value::object({{"modules", Value::object({{"reader", reader}})}}).dump(), registry),
                      {.output = folder.path()}};
    system.configure();
    system.start();
    const auto count = [&](const char* name) {
        return system.status().at("modules").at("reader").at("counters").at(name).as_integer<std::uint64_t>();
    };
    measure([&](Duration time) {
        std::this_thread::sleep_for(time);
        return count("bytes_out");
    });
    system.stop();
    if (system.report().at("status").is("failed") || count("malformed") + count("dropped") > 0) {
        throw Error{"{} did not take the packets: {}", type, system.report().at("problems").dump()};
    }
}

void Reception::receive_with(const std::function<void()>& take) {
    memory_ = Mapping{memory_bytes + longest_frame};
    memory_.use_huge_pages();
    memory_.prefault(memory_bytes);
    measure([&](Duration time) {
        constexpr int calls_between_looks = 16;
        for (const auto end = Clock::now() + time; Clock::now() < end;) {
            for (int call = 0; call < calls_between_looks; ++call) {
                take();
            }
        }
        return bytes_;
    });
}

void Reception::keep(std::size_t bytes) {
    bytes_ += bytes;
    used_ = used_ + bytes < memory_bytes ? round_up(used_ + bytes, 64) : 0;
}

void number_packet(std::byte* packet, std::uint64_t counter) {
    const CounterHeader header{.counter_low = counter, .length = packet_bytes, .nanoseconds = counter};
    std::memcpy(packet, &header, sizeof header);
}

void send_trains(const Reception& turn, const std::string& address, std::uint16_t port) {
    constexpr std::size_t train = 9;
    turn.await_receiver();
    const sockaddr_in6 to = to_socket_address({IpAddress::read(address), port});
    const File socket = File::adopt(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), address);
    const int segment = packet_bytes;
    if (::connect(socket.descriptor(), reinterpret_cast<const sockaddr*>(&to), sizeof to) != 0 ||
        ::setsockopt(socket.descriptor(), SOL_UDP, UDP_SEGMENT, &segment, sizeof segment) != 0) {
        throw Error{"cannot send to {}: {}", address, system_message()};
    }
    std::vector<std::byte> packets(train * packet_bytes);
    for (std::uint64_t counter = 0; !turn.is_over();) {
        for (std::size_t index = 0; index < train; ++index) {
            number_packet(&packets[index * packet_bytes], counter++);
        }
        if (::send(socket.descriptor(), packets.data(), packets.size(), 0) < 0) {
            throw Error{"cannot send to {}: {}", address, system_message()};
        }
    }
    turn.await_receivers_end();
}

}  // namespace daqling::bench
