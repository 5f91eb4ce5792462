#pragma once

#include <deque>
#include <utility>

#include "daqling_core/storage/run_file_reader.hpp"

namespace daqling {

/// Something that is wrong with what was recorded.
struct Damage {
    std::string text;       ///< It names the file and the place.
    bool harmless = false;  ///< No record is lost with it.
};

/// Calls `visit` for each record of a chunk that has been read and checked.
template <typename Visit>
void for_each_record(std::span<const std::byte> data, Visit visit) {
    while (!data.empty()) {
        const Record& record = Record::at(data.data());
        visit(record);
        data = data.subspan(record.bytes().size());
    }
}

/// Goes through the chunks of records of one file: by its index as far as that is sound, and else by a walk. It notes
/// damage and goes on. Its memory does not grow with the file.
class ChunkCursor {
public:
    explicit ChunkCursor(const std::filesystem::path& path);

    /// Empty at the end. The damage that it notes lies before the chunk, and may be of any stream.
    std::optional<ChunkHeader> next();
    /// Reads a chunk's data into `header.data_bytes` of memory that is aligned to 8. Returns whether they are sound.
    bool read(const ChunkHeader& header, std::span<std::byte> into);
    /// What has been noted since the last call. The description is the business of `Catalog`.
    std::vector<Damage> take_damage() { return std::exchange(damage_, {}); }

    [[nodiscard]] const RunFileReader& reader() const { return reader_; }

private:
    std::string description_damage_;
    RunFileReader reader_;
    bool walking_ = false;
    std::deque<ChunkHeader> index_chunks_;
    std::deque<ChunkHeader> entries_;
    std::uint64_t listed_until_ = 0;  ///< The end of the last index chunk that was used.
    std::vector<Damage> damage_;
};

}  // namespace daqling
