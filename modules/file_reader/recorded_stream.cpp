#include "modules/file_reader/recorded_stream.hpp"

namespace daqling {

RecordedStream::RecordedStream(std::vector<Track> tracks, const Stream& stream, OnDamage on_damage)
    : by_number_{stream.content != Content::fragments && stream.content != Content::hits},
      on_damage_{std::move(on_damage)} {
    lanes_.reserve(tracks.size());
    for (auto& track : tracks) {
        advance(lanes_.emplace_back(Lane{std::move(track), StreamMender{stream}}));
    }
}

const Record* RecordedStream::next() {
    if (current_ != nullptr) {
        advance(*current_);
    }
    if (!in_event_ || current_->head == nullptr) {
        current_ = nullptr;
        for (auto& lane : lanes_) {
            if (lane.head != nullptr && (current_ == nullptr || turn_of(lane) < turn_of(*current_))) {
                current_ = &lane;
            }
        }
    }
    if (current_ == nullptr) {
        in_event_ = false;
        return nullptr;
    }
    const Record& record = *current_->head;
    if (record.kind == Kind::watermark) {
        current_->watermark = std::max(current_->watermark, record.timestamp);
    }
    in_event_ = current_->mender.in_event();
    return &record;
}

std::uint64_t RecordedStream::turn_of(const Lane& lane) const {
    if (!by_number_) {
        return lane.watermark;
    }
    return lane.head->kind == Kind::event_open || lane.head->kind == Kind::decision ? lane.head->sequence : 0;
}

Ticks RecordedStream::watermark() const {
    Ticks earliest = end_of_time;
    for (const auto& lane : lanes_) {
        earliest = lane.head != nullptr ? std::min(earliest, lane.watermark) : earliest;
    }
    return earliest;
}

void RecordedStream::advance(Lane& lane) {
    lane.head = nullptr;
    while (lane.head == nullptr) {
        while (lane.position == lane.data.size()) {
            if (!refill(lane)) {
                return;
            }
        }
        const Record& record = Record::at(&lane.data[lane.position]);
        lane.position += record.bytes().size();
        if ((record.kind == Kind::watermark || !lane.track.left_out.contains(record.source)) &&
            lane.mender.admit(record)) {
            lane.head = &record;
        }
    }
}

bool RecordedStream::refill(Lane& lane) {
    lane.position = 0;
    bool gap = false;
    if (const auto chunk = std::exchange(lane.chunk, std::nullopt); chunk && chunk->stream == lane.track.stream) {
        lane.data.resize(chunk->data_bytes);
        const bool sound = lane.cursor->read(*chunk, lane.data);
        gap = report_damage(*lane.cursor);
        if (sound) {
            return true;
        }
    } else if (lane.cursor) {
        lane.chunk = lane.cursor->next();
        gap = report_damage(*lane.cursor);
        if (!lane.chunk) {
            lane.cursor.reset();
            // After a failed write, an event goes on in the next part.
            gap = gap || (lane.mender.in_event() && lane.next_part == lane.track.parts.size());
        }
    } else if (lane.next_part < lane.track.parts.size()) {
        const Part& part = lane.track.parts[lane.next_part++];
        lane.cursor = std::make_unique<ChunkCursor>(part.path);
        lane.pauses += part.continues ? 0 : 1;
        gap = part.missing_before > 0 || (!part.continues && lane.mender.in_event());
        for (const auto& loss : part.recovered.value_or(std::vector<std::string>{})) {
            on_damage_({"before its recovery, " + loss});
        }
    } else {
        lane.data.clear();
        return false;
    }
    lane.data.clear();
    if (gap) {
        lane.data = lane.mender.bridge_gap();
    }
    return true;
}

bool RecordedStream::report_damage(ChunkCursor& cursor) {
    const auto found = cursor.take_damage();
    std::ranges::for_each(found, std::ref(on_damage_));
    return !std::ranges::all_of(found, &Damage::harmless);
}

}  // namespace daqling
