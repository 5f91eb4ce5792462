#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "daqling_core/module/stream.hpp"
#include "daqling_core/record/payloads.hpp"

namespace daqling {

/// Follows a recorded stream, and says in the stream's own terms where a piece of it is lost.
class StreamMender {
public:
    explicit StreamMender(const Stream& stream);

    /// Returns whether the record belongs in the mended stream. The closing of an event without an opening does not.
    bool admit(const Record& record);
    /// The records that stand for a lost piece: a closing that makes the open event incomplete, or an absence for
    /// each source that is sending.
    [[nodiscard]] std::vector<std::byte> bridge_gap();
    [[nodiscard]] bool in_event() const { return opening_.has_value(); }

private:
    bool has_events_;
    bool has_absences_;
    std::vector<SourceId> known_;
    std::optional<Header> opening_;
    std::unordered_map<SourceId, Ticks> ends_;  ///< Of the sources that are sending.
};

}  // namespace daqling
