#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <filesystem>
#include <limits>
#include <memory>

#include "daqling_core/platform/file.hpp"
#include "daqling_core/platform/memory.hpp"

namespace daqling {

/// The number of bytes written to a ring before some point. It never wraps.
using Position = std::uint64_t;

/// A queue of records in shared memory, with one writer and any number of readers.
///
/// The file holds a header, a cursor for each lossless reader, and the data. The data are mapped twice in a row, so
/// every record is contiguous. Locks on the file's first bytes show who is alive.
class Ring {
public:
    static constexpr Position detached = std::numeric_limits<Position>::max();

    /// Why records are on their way that a quiet ring does not show.
    enum Delay : std::uint8_t {
        held_back_afar = 1,  ///< Their producer, on another host, is held back.
        by_network = 2,      ///< They, or what they are made from, wait at a link between hosts.
        has_reserve = 4,     ///< No delay, but room for one: when the ring is full, they wait in a link's queue.
    };

    /// What a writer has published in this run, as its successor needs to know it.
    struct Checkpoint {
        Position head = 0;
        std::uint64_t records = 0;  ///< As in `Mark`.
        std::uint64_t payload_bytes = 0;
        std::uint64_t markers = 0;  ///< Other than watermarks.
        std::uint64_t watermark = 0;
        std::uint64_t next_event = 0;  ///< One more than the number of the last that it opened.
        std::uint64_t event_time = 0;
        bool is_within_event = false;
    };

    /// What the writer shares. Parts that change at different rates are two cache lines apart, as lines travel in
    /// pairs.
    struct Shared {
        std::uint64_t magic;
        std::uint64_t capacity;
        std::uint32_t cursors;

        alignas(128) std::atomic<Position> head;  ///< Everything before it may be read.
        /// Data records before `head`, stored once before it and once after. If they agree, they belong to it.
        std::atomic<std::uint64_t> records_early;
        std::atomic<std::uint64_t> records_late;

        alignas(128) std::atomic<Position> claim;  ///< The writer may be writing anywhere before it.
        std::atomic<std::uint64_t> finished_run;   ///< The run whose last record ends at `head`.
        std::atomic<std::uint64_t> broken_run;     ///< It is finished all the same, though records are missing.
        std::atomic<std::uint8_t> delays;          ///< Bits of `Delay`.

        // For those who join during a run.
        alignas(128) std::atomic<std::uint64_t> records_before_run;
        std::atomic<std::uint64_t> watermark;
        /// Earlier heads, and so starts of records, from all round the ring.
        std::array<std::atomic<Position>, 16> landmarks;
        /// Written in turn, each before its head. So whenever the writer dies, one of them goes with `head`.
        std::array<Checkpoint, 2> checkpoints;
    };

    /// The head, and the number of data records before it.
    struct Mark {
        Position position = 0;
        std::uint64_t records = 0;
    };

    /// `capacity` is a multiple of the page size. With an empty `path` the ring has no name.
    static std::shared_ptr<Ring> create(const std::filesystem::path& path, std::uint64_t capacity,
                                        std::uint32_t cursors);
    static std::shared_ptr<Ring> open(const std::filesystem::path& path);
    static std::uint64_t file_bytes(std::uint64_t capacity, std::uint32_t cursors);

    explicit Ring(File file);

    [[nodiscard]] std::uint64_t capacity() const { return capacity_; }
    [[nodiscard]] std::uint32_t cursors() const { return cursors_; }
    [[nodiscard]] const File& file() const { return file_; }
    [[nodiscard]] Shared& shared() const { return *reinterpret_cast<Shared*>(mapping_.data()); }
    /// The position before which that reader needs nothing, or `detached`.
    [[nodiscard]] std::atomic<Position>& cursor(std::uint32_t index) const;
    /// Up to `capacity()` bytes from here are contiguous.
    [[nodiscard]] std::byte* at(Position position) const { return data_ + position % capacity_; }

    [[nodiscard]] Mark mark() const;
    /// The bytes that the slowest lossless reader has not released.
    [[nodiscard]] std::uint64_t used_bytes() const;
    void prefault() const;
    /// Keeps it out of swap, if the memlock limit allows.
    void lock_in_memory() const;

    /// Takes the writer's place, or a reader's, for as long as the result lives.
    [[nodiscard]] File lock_writer() const;
    [[nodiscard]] File lock_cursor(std::uint32_t index) const;
    [[nodiscard]] bool writer_alive() const { return file_.locked_by_another(0); }

private:
    File file_;
    std::uint64_t capacity_ = 0;
    std::uint32_t cursors_ = 0;
    Mapping mapping_;
    std::byte* data_ = nullptr;

    friend class RingWriter;
    static constexpr std::uint32_t lock_of_cursor(std::uint32_t index) { return index + 1; }
};

}  // namespace daqling
