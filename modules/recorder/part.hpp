#pragma once

#include <limits>
#include <string>

#include "daqling_core/storage/run_file_writer.hpp"

namespace daqling {

/// One open file of a recorder, which knows when it is full. A failed write is not thrown but kept, so that the inputs
/// can take what was not written to another file.
class PartFile {
public:
    static constexpr std::uint64_t unlimited = std::numeric_limits<std::uint64_t>::max();
    /// The most that a chunk takes beside its records.
    static constexpr std::uint64_t chunk_overhead = 2 * (block_bytes + sizeof(ChunkHeader));

    struct Limits {
        std::uint64_t bytes = unlimited;
        std::uint64_t count = unlimited;
    };

    PartFile(const std::filesystem::path& path, std::string_view description, RunFileWriter::Io io, Limits limits,
             std::size_t directory);

    /// Whether an event, or a record outside any, may begin here. The first always may.
    [[nodiscard]] bool takes(std::uint64_t bytes, bool counts) const {
        return !retired_ && (!has_data_ || (expected_ + bytes <= limits_.bytes && (!counts || count_ < limits_.count)));
    }
    /// Notes that an event or a data record begins.
    void note_data(bool counts) {
        has_data_ = true;
        count_ += counts ? 1 : 0;
    }
    /// Announces the bytes of a chunk as they come: its records, and `chunk_overhead`.
    void expect(std::uint64_t bytes) { expected_ += bytes; }

    /// `records` must stay unchanged until the ticket is written or this has failed.
    RunFileWriter::Ticket append(std::uint32_t stream, std::span<const std::byte> records,
                                 const ChunkContents& contents);
    void reap(Duration timeout = {});
    /// Waits until all is written, or this has failed.
    void drain();

    /// Nothing more may begin here. The events that have begun go on.
    void retire() { retired_ = true; }
    [[nodiscard]] bool is_retired() const { return retired_; }
    [[nodiscard]] bool has_data() const { return has_data_; }
    /// Why a write failed; else empty. After a failure, nothing is under way.
    [[nodiscard]] const std::string& failure() const { return failure_; }
    [[nodiscard]] std::size_t directory() const { return directory_; }
    [[nodiscard]] RunFileWriter& file() { return file_; }

private:
    void fail(const std::exception& error);

    RunFileWriter file_;
    Limits limits_;
    std::size_t directory_;
    std::uint64_t expected_;  ///< The most that the file would have if it were closed now.
    std::uint64_t count_ = 0;
    bool has_data_ = false;
    bool retired_ = false;
    std::string failure_;
};

}  // namespace daqling
