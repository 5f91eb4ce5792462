#pragma once

#include <deque>
#include <vector>

#include "daqling_core/module/input.hpp"
#include "daqling_core/storage/run_file_writer.hpp"

namespace daqling {

/// Cuts one input into the chunks of a run file.
///
/// Bulk data stay in the ring and go to the disk from there. Other streams are gathered in a buffer: those with
/// records to leave out, and those that are mostly watermarks, of which only the last of each run is worth keeping.
class StreamChunker {
public:
    StreamChunker(Input& input, std::uint32_t stream, RunFileWriter& file);

    /// Takes the input's batch, but stops once it has `budget` bytes. Returns the bytes taken.
    std::uint64_t take(std::uint64_t budget);
    /// Sends what it has to the file.
    void flush();
    /// Gives the ring back whatever has reached the disk.
    void release();

private:
    struct UnderWay {
        RunFileWriter::Ticket ticket;
        Position position;
    };

    void gather(const Record& record);

    Input& input_;
    std::uint32_t stream_;
    RunFileWriter& file_;
    bool in_place_;
    std::size_t chunk_bytes_;
    ChunkContents contents_;

    std::span<const std::byte> pending_;  ///< In the ring.
    Position pending_position_ = 0;
    std::deque<UnderWay> under_way_;

    std::vector<std::byte> gathered_;
    std::size_t trailing_watermark_bytes_ = 0;
};

}  // namespace daqling
