#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

#include "daqling_core/platform/memory.hpp"
#include "daqling_core/record/record.hpp"

// The layout of a run file. docs/run-files.md is its specification.

namespace daqling {

inline constexpr std::uint16_t run_file_version = 1;
inline constexpr std::array<char, 8> chunk_marker{'D', 'A', 'Q', 'L', 'I', 'N', 'G', '\n'};
/// Chunks begin and end at multiples of this.
inline constexpr std::size_t block_bytes = 4096;
/// A file's name ends in this until it is closed and synced.
inline constexpr std::string_view unfinished_suffix = ".part";

enum class ChunkType : std::uint16_t {
    description = 1,  ///< JSON. The first chunk.
    records = 2,      ///< Whole records of one stream.
    index = 3,        ///< Copies of the headers of the record chunks since the index chunk before it.
    end = 4,          ///< No data. The last block of a file that was closed.
};

/// What is in a chunk of records.
struct ChunkContents {
    Ticks earliest = end_of_time;  ///< Of the timestamps of its data records, and of the events that close in it.
    Ticks latest = 0;
    std::uint64_t first_event = 0;  ///< The number of the first event that opens in it.
    std::uint64_t payload_bytes = 0;
    std::uint32_t records = 0;  ///< Data records.
    std::uint32_t events = 0;   ///< Those that open in it.

    void add(const Header& record) {
        if (record.is_data() || record.kind == Kind::event_close) {
            earliest = std::min(earliest, record.timestamp);
            latest = std::max(latest, record.timestamp);
        }
        if (record.is_data()) {
            payload_bytes += record.size;
            ++records;
        } else if (record.kind == Kind::event_open && events++ == 0) {
            first_event = record.sequence;
        }
    }

    bool operator==(const ChunkContents&) const = default;
};

struct ChunkHeader {
    std::array<char, 8> marker = chunk_marker;
    std::uint16_t version = run_file_version;
    ChunkType type = ChunkType::records;
    std::uint32_t stream = 0;       ///< An index into the description's streams.
    std::uint64_t offset = 0;       ///< Its own, so that a run file inside a payload is never mistaken for this one.
    std::uint32_t data_offset = 0;  ///< From the start of the chunk.
    std::uint32_t data_bytes = 0;
    std::uint64_t previous_index = 0;  ///< The offset of the last index chunk before it, or 0.
    ChunkContents contents;
    std::uint64_t reserved = 0;
    std::uint32_t data_crc = 0;
    std::uint32_t header_crc = 0;  ///< Of the bytes before it.

    [[nodiscard]] std::uint64_t total_bytes() const {
        return round_up(std::uint64_t{data_offset} + data_bytes, block_bytes);
    }
    [[nodiscard]] std::uint32_t compute_crc() const;

    bool operator==(const ChunkHeader&) const = default;
};
static_assert(sizeof(ChunkHeader) == 96 && std::has_unique_object_representations_v<ChunkHeader>);

std::uint32_t crc32c(std::span<const std::byte> bytes);

}  // namespace daqling
