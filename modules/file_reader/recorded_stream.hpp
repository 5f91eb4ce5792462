#pragma once

#include <functional>

#include "daqling_core/readback/catalog.hpp"
#include "daqling_core/readback/stream_mender.hpp"

namespace daqling {

/// The records of a module, from all the files that hold them, as one mended stream. Tracks are merged by number if
/// they hold events or decisions, and else by their watermarks.
class RecordedStream {
public:
    using OnDamage = std::function<void(const Damage&)>;

    RecordedStream(std::vector<Track> tracks, const Stream& stream, OnDamage on_damage);

    /// Null at the end. The record is valid until the next call. Of a watermark, only `watermark()` counts.
    const Record* next();
    [[nodiscard]] Ticks watermark() const;
    [[nodiscard]] bool in_event() const { return in_event_; }
    /// How many unrecorded stretches the track of the last record has passed.
    [[nodiscard]] std::uint64_t pauses() const { return current_->pauses; }

private:
    struct Lane {
        Track track;
        StreamMender mender;
        std::size_t next_part = 0;
        std::unique_ptr<ChunkCursor> cursor;
        std::optional<ChunkHeader> chunk;  ///< The next to read.
        std::vector<std::byte> data;
        std::size_t position = 0;
        const Record* head = nullptr;
        Ticks watermark = 0;
        std::uint64_t pauses = 0;
    };

    void advance(Lane& lane);
    /// Returns false at the track's end.
    bool refill(Lane& lane);
    /// Returns whether records are lost.
    bool report_damage(ChunkCursor& cursor);
    [[nodiscard]] std::uint64_t turn_of(const Lane& lane) const;

    bool by_number_;
    OnDamage on_damage_;
    std::vector<Lane> lanes_;
    Lane* current_ = nullptr;
    bool in_event_ = false;
};

}  // namespace daqling
