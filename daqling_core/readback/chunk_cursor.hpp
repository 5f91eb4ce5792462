#pragma once

#include <deque>

#include "daqling_core/readback/chunk_reader.hpp"

namespace daqling {

/// Goes through the chunks of records of one file: by its index as far as that is sound, and else by a walk. Its memory
/// does not grow with the file.
class ChunkCursor : public ChunkReader {
public:
    explicit ChunkCursor(const std::filesystem::path& path);

    /// Empty at the end. The damage that it notes lies before the chunk, and may be of any stream.
    std::optional<ChunkHeader> next();
    /// Where in the file `next` has found its last header: in the index, or at the chunk.
    [[nodiscard]] std::uint64_t place() const { return place_; }

private:
    bool walking_ = false;
    std::deque<ChunkHeader> index_chunks_;
    std::deque<ChunkHeader> entries_;
    std::uint64_t entries_end_ = 0;   ///< In the file.
    std::uint64_t listed_until_ = 0;  ///< The end of the last index chunk that was used.
    std::uint64_t place_ = 0;
};

}  // namespace daqling
