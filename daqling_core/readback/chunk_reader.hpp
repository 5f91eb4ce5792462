#pragma once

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

/// Reads chunks of one file that have been found before. It notes damage and goes on.
class ChunkReader {
public:
    /// Reads nothing yet, so it costs the same for any file.
    explicit ChunkReader(const std::filesystem::path& path);

    /// The header from `ChunkCursor::place`. Empty if the file has changed there since.
    [[nodiscard]] std::optional<ChunkHeader> recall(std::uint64_t place) const;
    /// Reads a chunk's data into `header.data_bytes` of memory that is aligned to 8. Returns whether they are sound.
    bool read(const ChunkHeader& header, std::span<std::byte> into);
    /// What has been noted since the last call. The description is the business of `Catalog`.
    std::vector<Damage> take_damage() { return std::exchange(damage_, {}); }

    [[nodiscard]] const RunFileReader& reader() const { return reader_; }

protected:
    explicit ChunkReader(RunFileReader reader) : reader_{std::move(reader)} {}

    RunFileReader& walker() { return reader_; }
    void note(Damage damage) { damage_.push_back(std::move(damage)); }

private:
    RunFileReader reader_;
    std::vector<Damage> damage_;
};

}  // namespace daqling
