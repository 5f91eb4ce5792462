#pragma once

#include "daqling_core/readback/chunk_cursor.hpp"

namespace daqling {

/// What a check of every byte of one file has found.
struct Verdict {
    /// What is sound of a stream.
    struct Totals {
        std::uint64_t records = 0;
        std::uint64_t bytes = 0;
        std::uint64_t events = 0;
    };

    std::vector<Totals> streams;
    std::vector<Damage> damage;
};

/// Checks the checksums, the padding, the index and the framing of events, in a file with that many streams. The
/// description is the business of `Catalog`.
Verdict verify_file(const std::filesystem::path& path, std::size_t streams);

}  // namespace daqling
