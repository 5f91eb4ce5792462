#pragma once

#include <map>

#include "daqling_core/config/value.hpp"
#include "daqling_core/module/data_volume.hpp"
#include "modules/file_reader/packets.hpp"

namespace daqling {

/// By how many places a packet may be out of order in its source, and still be waited for.
inline constexpr std::size_t disorder_allowed = 16;

/// What one pass over the headers of a file has found. Its size depends on the number of sources alone.
struct Survey {
    struct Extent {
        FilePosition first;
        std::uint64_t last_offset = 0;
        Ticks time_shift = 0;  ///< Lines it up with sources that began before a wrap of the clock.
    };

    std::map<SourceId, Extent> sources;
    std::uint64_t file_bytes = 0;
    std::uint64_t whole_bytes = 0;  ///< Where the last whole packet ends.
    // Only for the plan, so `write` leaves them out.
    std::uint32_t largest_packet = 0;
    DataVolume volume;

    /// Throws if there are more than `max_sources`.
    static Survey of(Packets& file, bool repeats);
    static Survey read(const Value& value);
    [[nodiscard]] Value write() const;
};

}  // namespace daqling
