#pragma once

#include <array>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "daqling_core/platform/memory.hpp"
#include "daqling_core/storage/chunk.hpp"
#include "daqling_core/storage/write_queue.hpp"

namespace daqling {

/// Writes a run file. It never replaces a file, and its name ends in `unfinished_suffix` until `close` has succeeded.
/// If it is destroyed before that, the file keeps every chunk that was written whole. Where the file system allows, the
/// file appears only when it has its description.
class RunFileWriter {
public:
    /// Identifies a chunk. The memory that it borrows is free again once `is_written`.
    using Ticket = std::uint64_t;

    enum class Io : std::uint8_t {
        direct,  ///< io_uring and O_DIRECT, as far as they are granted.
        plain,
    };

    RunFileWriter(std::filesystem::path path, std::string_view description, Io io = Io::direct);
    RunFileWriter(const RunFileWriter&) = delete;
    RunFileWriter& operator=(const RunFileWriter&) = delete;
    ~RunFileWriter();

    /// The name that it will have.
    [[nodiscard]] const std::filesystem::path& path() const { return path_; }
    /// What was refused of `Io::direct`, in words. Empty if nothing was.
    [[nodiscard]] const std::string& fallback() const { return fallback_; }

    /// Appends whole records as a chunk. Whole pages go to the disk from where they lie, so `records` must stay
    /// unchanged until the ticket `is_written`. Waits if the disk has too much under way.
    Ticket append_in_place(std::uint32_t stream, std::span<const std::byte> records, const ChunkContents& contents);
    /// The same, but `records` are copied.
    void append_copy(std::uint32_t stream, std::span<const std::byte> records, const ChunkContents& contents);

    /// Takes in the disk's results. If writes are under way and there is none, waits up to `timeout` for one.
    void reap(Duration timeout = {}) { queue_.reap(timeout); }
    /// Has a later `reap` make all that is appended by now safe from a power cut.
    void sync_soon() { queue_.sync_soon(); }
    [[nodiscard]] bool is_written(Ticket ticket) const { return ticket < queue_.completed(); }
    [[nodiscard]] bool idle() const { return queue_.completed() == queue_.submitted(); }
    [[nodiscard]] std::uint64_t bytes_written() const { return queue_.completed_end(); }
    [[nodiscard]] std::uint64_t bytes_appended() const { return queue_.submitted_end(); }
    /// Whether an append would wait.
    [[nodiscard]] bool full() const { return queue_.full(); }

    /// Limits the space that it sets aside from now on, beyond what is appended.
    void preallocate_at_most(std::uint64_t bytes) { most_ahead_ = bytes; }
    /// The space that is set aside and not yet used.
    [[nodiscard]] std::uint64_t spare_bytes() const;

    /// The `errno` of a failed write or sync, or 0.
    [[nodiscard]] int error() const { return queue_.error(); }
    /// Waits until the kernel is done with all borrowed memory. After a failure, `is_written` is then final.
    void settle() noexcept { queue_.settle(); }
    /// After a failure: cuts the file behind its last sound chunk, so that it can be closed. Tickets are then void.
    void forget_unwritten();

    /// Writes the index and the end, syncs, and gives the file its name.
    void close();

private:
    std::uint64_t write_description(std::string_view description, Io io);
    Ticket append(ChunkHeader header, std::span<const std::byte> data, bool in_place);
    void index_if_due(bool closing = false);
    void preallocate(std::uint64_t end);

    std::filesystem::path path_;
    File file_;
    std::string fallback_;
    std::array<Mapping, WriteQueue::depth> buffers_;
    WriteQueue queue_;
    std::vector<ChunkHeader> unindexed_;
    std::uint64_t last_index_ = 0;
    std::uint64_t allocated_ = 0;
    std::uint64_t most_ahead_ = UINT64_MAX;
    bool closed_ = false;
};

}  // namespace daqling
