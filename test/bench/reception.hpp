#pragma once

// What the benchmarks of the readers share. One process sends `counter` packets flat out, and another, on its own core,
// puts them into 32 MiB of memory: through a whole system with the reader in it, or through a bare loop.

#include <atomic>
#include <functional>

#include "daqling_core/platform/memory.hpp"
#include "test/bench/contest.hpp"
#include "test/bench/two_processes.hpp"

namespace daqling::bench {

inline constexpr std::size_t packet_bytes = 7200;
inline constexpr std::uint16_t packet_port = 6006;

/// One turn of one contestant.
class Reception {
public:
    struct Result {
        double gigabits_per_second = 0;
        double gigabytes_per_cpu_second = 0;
    };

    explicit Reception(const Options& options) : length_{from_seconds(options.seconds)} {}

    Result run(const std::function<void()>& sender, const std::function<void()>& receiver);

    // For the sender.
    void await_receiver() const;
    [[nodiscard]] bool is_over() const { return shared_->stage >= measured; }
    /// A memif must not be taken away from under its other end.
    void await_receivers_end() const;

    // For the receiver: one of these.
    void receive_through(const std::string& type, const Value& settings);
    /// `take` is called again and again, and stores what it gets through `place` and `keep`.
    void receive_with(const std::function<void()>& take);

    /// Room for a packet.
    [[nodiscard]] std::byte* place() const { return memory_.data() + used_; }
    void keep(std::size_t bytes);

private:
    enum Stage : std::uint8_t { starting, listening, measured, ended };

    struct Shared {
        std::atomic<Stage> stage;
        std::atomic<bool> sender_rests;
        Result result;
    };

    /// `spend` passes that much time, and returns the bytes that have come in all.
    void measure(const std::function<std::uint64_t(Duration)>& spend);

    Duration length_;
    SharedWithChildren<Shared> shared_;
    Mapping memory_;
    std::size_t used_ = 0;
    std::uint64_t bytes_ = 0;
};

/// Writes only the header: the rest is whatever the buffer holds.
void number_packet(std::byte* packet, std::uint64_t counter);

/// Sends trains of packets through a socket until the turn is over.
void send_trains(const Reception& turn, const std::string& address, std::uint16_t port);

void bench_udp(const Options& options);
void bench_xdp(const Options& options);
void bench_dpdk(const Options& options);

}  // namespace daqling::bench
