#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "daqling_core/platform/error.hpp"
#include "daqling_core/platform/file.hpp"
#include "daqling_core/storage/chunk.hpp"

namespace daqling {

/// A part of a run file cannot be read. The message names the file and the offset.
class DamagedFile : public Error {
public:
    using Error::Error;

    /// No record is lost with it.
    bool harmless = false;
};

/// Whether a file begins as a run file does, give or take a flipped bit.
bool begins_as_run_file(const std::filesystem::path& path);

/// Reads a run file a chunk at a time, and checks everything that it reads.
class RunFileReader {
public:
    /// Throws if this is no run file, or one of a newer format.
    explicit RunFileReader(const std::filesystem::path& path);
    /// The same, but damage to the description is put into `damage`, and not thrown. One flipped bit in it is
    /// corrected. After worse, the description is empty.
    RunFileReader(const std::filesystem::path& path, std::string& damage);
    /// For chunks whose places are known. It reads nothing: the description is empty, and `next` needs a `seek`.
    explicit RunFileReader(File file) : file_{std::move(file)}, size_{file_.size()} {}

    /// JSON.
    [[nodiscard]] const std::string& description() const { return description_; }

    /// The header of the next chunk of records; empty at the end. After it has thrown `DamagedFile`, the next call
    /// goes on behind the damage. A file that was not closed is damaged at its end.
    std::optional<ChunkHeader> next();

    /// Reads a chunk's data into `header.data_bytes` of memory that is aligned to 8. Throws `DamagedFile`.
    void read(const ChunkHeader& header, std::span<std::byte> into) const;

    /// The headers of all chunks of records, without a walk through the file. Throws `DamagedFile` if the file was
    /// not closed or its index is damaged; `next` then rebuilds it.
    [[nodiscard]] std::vector<ChunkHeader> index() const;

    /// The same in parts, for reading in constant memory: the headers of the index's chunks, and what one lists.
    [[nodiscard]] std::vector<ChunkHeader> index_chunks() const;
    [[nodiscard]] std::vector<ChunkHeader> entries_of(const ChunkHeader& index_chunk) const;

    /// Has `next` go on from the chunk at `offset`.
    void seek(std::uint64_t offset) { next_ = offset; }
    /// Empty unless a sound header is there, and its data lie within the file.
    [[nodiscard]] std::optional<ChunkHeader> header_at(std::uint64_t offset) const;
    /// The same for a header or its copy in the index, wherever the chunk is.
    [[nodiscard]] std::optional<ChunkHeader> header_listed_at(std::uint64_t place) const;
    [[nodiscard]] const File& file() const { return file_; }
    [[nodiscard]] std::uint64_t size() const { return size_; }
    [[nodiscard]] std::string name() const { return file_.path().string(); }

private:
    /// Returns what is wrong with it, if anything.
    std::string read_description();
    /// The first sound chunk from `offset` on that begins before `limit`.
    [[nodiscard]] std::optional<ChunkHeader> find_chunk(std::uint64_t offset, std::uint64_t limit) const;
    /// Moves behind the damage at `offset`, and describes it.
    DamagedFile pass_damage(std::uint64_t offset);

    File file_;
    std::uint64_t size_;
    std::string description_;
    std::optional<std::uint64_t> next_;
    std::uint64_t unindexed_ = 0;  ///< The chunks of records that `next` has given since it passed an index.
};

}  // namespace daqling
