#include "modules/histogram/tally.hpp"

#include <algorithm>

#include "daqling_core/ring/prefetch.hpp"
#include "modules/histogram/claimed_memory.hpp"

namespace daqling::histogram {
namespace {

constexpr std::size_t cells_in_line = 16;
/// It holds what is prefetched past a queue's end.
constexpr std::size_t queue_padding = 2 * cells_in_line;
constexpr std::size_t most_bytes_prefetched = 4096;

/// Beyond four cells for each of a stripe's cache lines there is little to gain.
std::size_t queue_cells_for(const CountTable& table, std::size_t workers) {
    const std::size_t share = (std::size_t{1} << table.stripe_bits()) / std::max<std::size_t>(16, 5 * workers);
    // An odd number of lines apart, the queues do not all start in one set of the cache.
    const std::size_t lines = (std::max<std::size_t>(share / cells_in_line, 6) - 2) | 1U;
    return lines * cells_in_line - queue_padding;
}

void prefetch_start_of(std::span<const std::byte> payload) {
    for (std::size_t at = 0; at < std::min(payload.size(), most_bytes_prefetched); at += 64) {
        prefetch_line<false>(&payload[at]);
    }
}

}  // namespace

Tally::Tally(CountTable& table, EntryLayout layout, std::size_t workers, SourceBlocks blocks)
    : table_{table},
      binner_{std::move(layout), table.shape()},
      blocks_{std::move(blocks)},
      queue_cells_{queue_cells_for(table, workers)},
      memory_{claim_memory(workers * table.stripes() * (queue_cells_ + queue_padding) * sizeof(Cell),
                           "beside its table, it")},
      workers_(workers) {
    auto* next = reinterpret_cast<Cell*>(memory_.data());
    for (std::size_t index = 0; index < workers; ++index) {
        workers_[index].stripe_due = index * table.stripes() / workers;
        for (std::size_t stripe = 0; stripe < table.stripes(); ++stripe) {
            workers_[index].queues.push_back({next, next + queue_cells_});
            next += queue_cells_ + queue_padding;
        }
    }
}

Tally::Accounts Tally::count(std::size_t worker, std::span<const Packet> packets) {
    Worker& own = workers_[worker];
    const std::scoped_lock lock{own.mutex};
    Accounts accounts;
    for (std::size_t index = 0; index < packets.size(); ++index) {
        if (index + 1 < packets.size()) {
            prefetch_start_of(packets[index + 1].payload);
        }
        count_packet(own, packets[index], accounts);
    }
    return accounts;
}

void Tally::settle(std::size_t stripe) {
    for (auto& worker : workers_) {
        const std::scoped_lock lock{worker.mutex};
        empty(worker.queues[stripe]);
    }
}

std::uint64_t Tally::first_channel_of(const Packet& packet) const {
    const std::uint64_t in_header = binner_.header_channel(packet.payload);
    if (blocks_.channels_each == 0) {
        return in_header;
    }
    const auto found = std::ranges::lower_bound(blocks_.sources, packet.header.source);
    if (found == blocks_.sources.end() || *found != packet.header.source) {
        return max_cells;
    }
    return saturating_add(in_header, (found - blocks_.sources.begin()) * std::uint64_t{blocks_.channels_each});
}

void Tally::count_packet(Worker& worker, const Packet& packet, Accounts& accounts) {
    const EntryLayout& layout = binner_.layout();
    const auto entries = layout.entries_in(packet.payload.size());
    if (!entries || packet.header.has(flag::malformed)) {
        ++accounts.malformed;
        return;
    }
    if (packet.header.has(flag::duplicate)) {
        ++accounts.duplicates;
        return;
    }
    accounts.entries += *entries;
    const std::uint64_t first_channel = first_channel_of(packet);
    for (std::size_t done = 0; done < *entries; done += entries_at_once) {
        const std::size_t now = std::min(entries_at_once, *entries - done);
        const auto bytes =
            packet.payload.subspan(layout.header_size + done * layout.entry_size, now * layout.entry_size);
        const std::size_t found = binner_.find_cells(bytes, first_channel, worker.found.data());
        accounts.out_of_range += now - found;
        enqueue(worker, std::span{worker.found}.first(found));
    }
}

void Tally::enqueue(Worker& worker, std::span<const Cell> cells) {
    Queue* const queues = worker.queues.data();
    const unsigned stripe_bits = table_.stripe_bits();
    for (const Cell cell : cells) {
        Queue& queue = queues[cell >> stripe_bits];
        *queue.next = cell;
        __builtin_prefetch(queue.next + queue_padding, 1);
        if (++queue.next == queue.end) [[unlikely]] {
            empty(queue);
        }
    }
    // Evenly spread entries would fill all queues at the same moment, and the input would wait for them all. So each
    // is emptied in its turn, when it is nearly full.
    worker.cells_since_due += cells.size();
    for (const std::size_t turn = queue_cells_ / 8 * 7; worker.cells_since_due >= turn;
         worker.cells_since_due -= turn) {
        // Waiting here would keep a worker behind a slower one, stripe after stripe.
        if (Queue& due = queues[worker.stripe_due]; table_.try_increment({due.end - queue_cells_, due.next})) {
            due.next = due.end - queue_cells_;
        }
        worker.stripe_due = (worker.stripe_due + 1) % worker.queues.size();
    }
}

void Tally::empty(Queue& queue) {
    Cell* const begin = queue.end - queue_cells_;
    table_.increment({begin, queue.next});
    queue.next = begin;
}

}  // namespace daqling::histogram
