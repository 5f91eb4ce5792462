#pragma once

#include <array>

#include "daqling_core/module/in_line_link.hpp"
#include "modules/histogram/binner.hpp"
#include "modules/histogram/count_table.hpp"

namespace daqling::histogram {

/// Counts the entries of packets into a table, on several workers.
///
/// Each worker sorts its cells into a queue for each stripe, and empties one queue at a time. So it works in its cache,
/// and takes one lock for thousands of entries. All queues together take at most a fifth of the table's memory.
class Tally {
public:
    struct Accounts {
        std::uint64_t entries = 0;
        std::uint64_t out_of_range = 0;
        std::uint64_t malformed = 0;
        std::uint64_t duplicates = 0;
    };

    /// Gives the channels of each source a block of their own, in the order of `sources`, unless `channels_each` is 0.
    struct SourceBlocks {
        std::vector<SourceId> sources;  ///< In order.
        std::uint32_t channels_each;
    };

    Tally(CountTable& table, EntryLayout layout, std::size_t workers, SourceBlocks blocks = {});

    [[nodiscard]] const Binner& binner() const { return binner_; }

    /// Calls for one worker must not overlap. The table lags behind them until it is settled.
    Accounts count(std::size_t worker, std::span<const Packet> packets);
    /// Brings a stripe up to date with all that has been counted. Any thread may call it at any time.
    void settle(std::size_t stripe);

private:
    static constexpr std::size_t entries_at_once = 512;

    struct Queue {
        Cell* next;
        Cell* end;
    };

    struct alignas(128) Worker {
        std::mutex mutex;
        std::vector<Queue> queues;
        std::size_t stripe_due = 0;
        std::size_t cells_since_due = 0;
        std::array<Cell, entries_at_once + widest_vector> found;
    };

    [[nodiscard]] std::uint64_t first_channel_of(const Packet& packet) const;
    void count_packet(Worker& worker, const Packet& packet, Accounts& accounts);
    void enqueue(Worker& worker, std::span<const Cell> cells);
    void empty(Queue& queue);

    CountTable& table_;
    Binner binner_;
    SourceBlocks blocks_;
    std::size_t queue_cells_;
    Mapping memory_;
    std::vector<Worker> workers_;
};

}  // namespace daqling::histogram
