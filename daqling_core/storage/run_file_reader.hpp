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
};

/// Reads a run file a chunk at a time, and checks everything that it reads.
class RunFileReader {
public:
    /// Throws if this is no run file, or one of a newer format.
    explicit RunFileReader(const std::filesystem::path& path);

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

private:
    [[nodiscard]] std::optional<ChunkHeader> header_at(std::uint64_t offset) const;
    [[nodiscard]] std::string name() const { return file_.path().string(); }

    File file_;
    std::uint64_t size_;
    std::string description_;
    std::optional<std::uint64_t> next_;
};

}  // namespace daqling
