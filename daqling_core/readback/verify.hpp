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

/// Checks the checksums, the padding, the index and the framing of events, in consecutive parts with that many streams.
/// An event may go on in the next part, as it does after a failed write. The description is the business of `Catalog`.
std::vector<Verdict> verify_files(const std::vector<std::filesystem::path>& parts, std::size_t streams);

}  // namespace daqling
