// Histogramming of TRISTAN's events, spread evenly over the table of nine tiles, from more memory than a cache holds.

#include <atomic>
#include <latch>
#include <random>
#include <thread>

#include "daqling_core/platform/thread.hpp"
#include "modules/histogram/claimed_memory.hpp"
#include "modules/histogram/sweep.hpp"
#include "test/bench/contest.hpp"

namespace daqling::bench {
namespace {

using namespace histogram;

constexpr std::size_t events_per_packet = 212;
constexpr std::size_t packets_per_batch = 16;
/// The product goes through the events this often in a turn, so that the turn is long against filling its queues.
constexpr std::size_t passes_per_turn = 3;

struct TristanEvent {
    std::uint16_t id;
    std::uint16_t channel;
    std::uint32_t energy_and_flags;
    std::uint64_t class_and_rest;
};

/// Packets of random events, laid out as in a ring.
class RandomEvents {
public:
    RandomEvents(TableShape shape, std::size_t count) : memory_{claim_memory(count * stride, "the benchmark")} {
        std::mt19937_64 random{1};  // Every run measures the same events.
        for (std::size_t index = 0; index < count; ++index) {
            auto* first = reinterpret_cast<TristanEvent*>(memory_.data() + index * stride + sizeof(Header));
            const std::span events{first, events_per_packet};
            for (auto& event : events) {
                const std::uint64_t bits = random();
                event = {0, static_cast<std::uint16_t>((bits >> 32U) % shape.channels),
                         static_cast<std::uint32_t>(bits & 0xFF'FFFF), (bits >> 24U) % shape.classes};
            }
            packets_.push_back({{}, std::as_bytes(events)});
        }
    }

    [[nodiscard]] std::span<const Packet> packets() const { return packets_; }
    [[nodiscard]] double millions() const { return static_cast<double>(packets_.size() * events_per_packet) / 1e6; }

private:
    static constexpr std::size_t stride = record_stride(events_per_packet * sizeof(TristanEvent));

    Mapping memory_;
    std::vector<Packet> packets_;
};

/// A plain table of 32768 bins in huge pages, which threads could share.
class AtomicTable {
public:
    explicit AtomicTable(TableShape shape) : shape_{shape}, memory_{claim_memory(4 * shape.cells(), "the benchmark")} {
        memory_.prefault(memory_.bytes().size());
    }

    void count(const RandomEvents& events) {
        const TableShape shape = shape_;
        std::uint32_t* const table = counts();
        for (const auto& packet : events.packets()) {
            for (const auto& event :
                 std::span{reinterpret_cast<const TristanEvent*>(packet.payload.data()), events_per_packet}) {
                const std::size_t category = event.class_and_rest & 7U;
                if (event.channel < shape.channels && category < shape.classes) {
                    const std::size_t row = std::size_t{event.channel} * shape.classes + category;
                    std::atomic_ref{table[row * shape.bins + ((event.energy_and_flags & 0xFF'FFFF) >> 9U)]}.fetch_add(
                        1, std::memory_order_relaxed);
                }
            }
        }
        ++passes_;
    }

    /// Throws unless `table` has the same counts for each pass through the events.
    void require_same(CountTable& table, Tally& tally, std::uint64_t passes) const {
        Sweep sweep{table, tally};
        for (sweep.begin(); sweep.is_under_way();) {
            const Sweep::Piece piece = sweep.next();
            for (std::size_t at = 0; at < piece.cells; ++at) {
                if ((piece.counts.empty() ? 0 : piece.counts[at]) * passes_ != counts()[piece.first + at] * passes) {
                    throw Error{"the histogram disagrees with the plain table in cell {}", piece.first + at};
                }
            }
        }
    }

private:
    [[nodiscard]] std::uint32_t* counts() const { return reinterpret_cast<std::uint32_t*>(memory_.data()); }

    TableShape shape_;
    Mapping memory_;
    std::uint64_t passes_ = 0;
};

/// One worker's part of a turn, up to where the table has it all.
void take_turn(CountTable& table, Tally& tally, std::span<const Packet> packets, std::size_t worker,
               std::size_t workers, std::latch& counted) {
    for (std::size_t pass = 0; pass < passes_per_turn; ++pass) {
        for (std::size_t at = worker * packets_per_batch; at < packets.size(); at += workers * packets_per_batch) {
            tally.count(worker, packets.subspan(at, std::min(packets_per_batch, packets.size() - at)));
        }
    }
    counted.arrive_and_wait();
    for (std::size_t stripe = worker; stripe < table.stripes(); stripe += workers) {
        tally.settle(stripe);
    }
}

template <typename Work>
double cpu_seconds_of(Work work) {
    const Duration start = cpu_time_of_this_thread();
    work();
    return to_seconds(cpu_time_of_this_thread() - start);
}

}  // namespace

void bench_histogram(const Options& options) {
    const bool is_quick = options.rounds == 1;
    const TableShape shape{is_quick ? 83U : 9 * 166U, 8, 32768};
    const auto cpus = allowed_cpus();
    pin_this_thread({&cpus.front(), 1});
    const EntryLayout layout = EntryLayout::read("tristan");
    const RandomEvents events{shape, is_quick ? 8'000U : 160'000U};
    const double millions_per_turn = passes_per_turn * events.millions();
    AtomicTable plain{shape};
    CountTable table{shape};
    Tally alone{table, layout, 1};
    std::uint64_t passes = 0;

    const auto by_cpu_time = [&] {
        passes += passes_per_turn;
        std::latch counted{1};
        return millions_per_turn / cpu_seconds_of([&] { take_turn(table, alone, events.packets(), 0, 1, counted); });
    };
    const auto atomically = [&] { return events.millions() / cpu_seconds_of([&] { plain.count(events); }); };
    hold_contest(fmt::format("histogram, one core, {} table", Size{4 * shape.cells()}.text()), "M/s",
                 {{"histogram", by_cpu_time}, {"an atomic add per event", atomically, 2}}, options);
    plain.require_same(table, alone, passes);

    Tally pair{table, layout, 2};
    const auto by_wall_time = [&](Tally& tally, std::size_t workers) {
        const auto start = Clock::now();
        std::latch counted{static_cast<std::ptrdiff_t>(workers)};
        std::vector<std::jthread> threads;
        threads.reserve(workers);
        for (std::size_t worker = 0; worker < workers; ++worker) {
            threads.emplace_back([&, worker] {
                pin_this_thread({&cpus[worker * (cpus.size() - 1)], 1});
                take_turn(table, tally, events.packets(), worker, workers, counted);
            });
        }
        threads.clear();
        passes += passes_per_turn;
        return millions_per_turn / to_seconds(Clock::now() - start);
    };
    hold_contest(
        "histogram, two workers", "M/s",
        {{"two", [&] { return by_wall_time(pair, 2); }}, {"one worker", [&] { return by_wall_time(alone, 1); }}},
        options);
    plain.require_same(table, pair, passes);
}

}  // namespace daqling::bench
