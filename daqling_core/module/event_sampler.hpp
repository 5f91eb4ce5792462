#pragma once

#include <vector>

#include "daqling_core/ring/ring_reader.hpp"

namespace daqling {

/// The largest event that is ever held in one piece outside a ring.
inline constexpr std::uint64_t max_whole_event_bytes = std::uint64_t{2} << 30U;

/// Makes a sampling reader give only whole events. It copies an event as it comes, and shows it once it has closed.
class EventSampler {
public:
    explicit EventSampler(RingReader& reader) : reader_{&reader} {}

    /// The next record of a whole event, or one that lies between events, or null.
    [[nodiscard]] const Record* peek();
    void pop(const Record& record) { shown_ += record_stride(record.size); }
    /// For when the reader has skipped: gives up the event that is being copied.
    void lose_track();

    /// Whether `peek` has more to give without reading.
    [[nodiscard]] bool has_event() const { return shown_ < whole_; }
    /// The data records that the reader gave, but that were not of a whole event.
    [[nodiscard]] std::uint64_t skipped() const { return skipped_; }

private:
    enum class Place : std::uint8_t { between_events, within_event, unknown };

    void take(const Record& record);

    RingReader* reader_;
    Place place_ = Place::between_events;
    std::vector<std::byte> copy_;
    std::size_t whole_ = 0;  ///< The bytes of `copy_` that may be shown.
    std::size_t shown_ = 0;
    std::uint64_t unshown_records_ = 0;  ///< Data records beyond `whole_`.
    std::uint64_t skipped_ = 0;
};

}  // namespace daqling
