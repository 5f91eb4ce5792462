#pragma once

#include <deque>
#include <vector>

#include "modules/recorder/file_series.hpp"

namespace daqling {

/// Cuts one input into chunks, and takes them to the recorder's files in their order. It changes files only between
/// events, unless a write fails: then all that was not written goes to the next file.
///
/// Bulk data stay in the ring and go to the disk from there. Other streams are gathered in a buffer: those with
/// records to leave out, and those that are mostly watermarks, of which only the last of each run is worth keeping.
class StreamChunker {
public:
    StreamChunker(Input& input, std::uint32_t stream, FileSeries& files, Context& context);
    StreamChunker(const StreamChunker&) = delete;
    StreamChunker& operator=(const StreamChunker&) = delete;
    ~StreamChunker();

    /// `record` lies at `position`, right behind the one before unless there was a `flush` in between.
    void add(const Record& record, Position position);
    /// Call it after each `add`, once the record counts as read.
    void flush_if_full() {
        if (pending_.records().size() >= chunk_bytes_) {
            flush();
        }
    }
    /// Sends what it has to the file.
    void flush();
    /// Forgets what has reached the disk, and lets go of a retired file.
    void tend();
    /// Waits until all is written, and lets go of its file.
    void leave_file();

    /// From where on the ring must be kept.
    [[nodiscard]] std::optional<Position> needs_from() const;
    /// Whether a further chunk would have to wait for the disk.
    [[nodiscard]] bool is_busy() const { return part_ && part_->file().full(); }

private:
    struct Chunk {
        std::span<const std::byte> in_ring;
        Position position = 0;
        std::vector<std::byte> gathered;
        ChunkContents contents;
        RunFileWriter::Ticket ticket = 0;

        [[nodiscard]] std::span<const std::byte> records() const { return in_ring.empty() ? gathered : in_ring; }
    };

    void begin_between_events(const Record& record);
    void gather(const Record& record);
    void send();
    void forget_written();

    std::uint32_t stream_;
    FileSeries& files_;
    bool in_place_;
    std::size_t chunk_bytes_;
    bool counts_records_;  ///< Towards the limit of a file. Otherwise events count.

    std::shared_ptr<PartFile> part_;
    Chunk pending_;
    std::size_t trailing_watermark_bytes_ = 0;
    std::deque<Chunk> unwritten_;
    std::size_t sent_ = 0;  ///< How many of those are under way to `part_`.
    bool in_event_ = false;
    std::uint64_t event_bytes_ = 0;  ///< Of the current or the last event.

    Counter recorded_;
    Counter file_events_;
    Counter lost_;
};

}  // namespace daqling
