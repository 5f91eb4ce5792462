#pragma once

#include <map>

#include "daqling_core/config/value.hpp"
#include "modules/file_reader/packet_file.hpp"

namespace daqling {

/// What one pass over the headers of a file has found. Its size depends on the number of sources alone.
struct Survey {
    struct Extent {
        FilePosition first;
        std::uint64_t last_offset = 0;
    };

    std::map<SourceId, Extent> sources;
    std::uint64_t file_bytes = 0;
    std::uint64_t whole_bytes = 0;  ///< Where the last whole packet ends.
    std::uint32_t largest_packet = 0;
    /// In a ring. Exact if packets have a span; otherwise a guess on the high side.
    double bytes_per_tick = 0;

    /// Throws if there are more than `max_sources`.
    static Survey of(PacketFile& file);
    static Survey read(const Value& value);
    [[nodiscard]] Value write() const;
};

}  // namespace daqling
