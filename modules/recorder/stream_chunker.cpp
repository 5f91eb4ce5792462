#include "modules/recorder/stream_chunker.hpp"

#include <algorithm>

namespace daqling {
namespace {

constexpr std::uint64_t full_chunk_bytes = 1U << 20U;

bool is_bulk(Content content) { return content != Content::hits && content != Content::decisions; }

}  // namespace

StreamChunker::StreamChunker(Input& input, std::uint32_t stream, FileSeries& files, Context& context)
    : stream_{stream},
      files_{files},
      in_place_{input.is_contiguous() && is_bulk(input.stream().content)},
      // Holding no more than a quarter of the ring back unsent, it can never be what the writer waits for in vain.
      chunk_bytes_{in_place_ ? std::min(full_chunk_bytes, input.ring_bytes() / 4) : full_chunk_bytes / 4},
      counts_records_{context.inputs_with(Content::events).empty() && context.inputs_with(Content::answers).empty()},
      recorded_{context.counter("recorded")},
      file_events_{context.counter("file_events")},
      lost_{context.loss_counter("unwritten", "records were read, but could not be written")} {}

StreamChunker::~StreamChunker() {
    if (part_) {
        part_->drain();
        forget_written();
    }
    lost_ += pending_.contents.records;
    for (const auto& chunk : unwritten_) {
        lost_ += chunk.contents.records;
    }
}

void StreamChunker::add(const Record& record, Position position) {
    // A sampling input may have missed the closing of the last event.
    if (!in_event_ || record.kind == Kind::event_open) {
        begin_between_events(record);
    }
    const auto bytes = record.bytes();
    const std::size_t before = pending_.records().size();
    if (!in_place_) {
        gather(record);
    } else if (before == 0) {
        pending_.in_ring = bytes;
        pending_.position = position;
    } else {
        // The ring is mapped twice in a row, so this holds across its end too.
        pending_.in_ring = {pending_.in_ring.data(), before + bytes.size()};
    }
    pending_.contents.add(record);
    part_->expect(pending_.records().size() - before + (before == 0 ? PartFile::chunk_overhead : 0));
    if (in_event_) {
        event_bytes_ += bytes.size();
        in_event_ = record.kind != Kind::event_close;
    }
}

void StreamChunker::begin_between_events(const Record& record) {
    const bool opens = record.kind == Kind::event_open;
    const bool counts = opens || (counts_records_ && record.is_data());
    // How large an event is shows only at its end, so it is taken to be like the last.
    const std::uint64_t guess = opens ? event_bytes_ + event_bytes_ / chunk_bytes_ * PartFile::chunk_overhead : 0;
    const std::uint64_t bytes = std::max<std::uint64_t>(guess, record.bytes().size()) + PartFile::chunk_overhead;
    if (!part_ || !part_->takes(bytes, counts)) {
        leave_file();
        part_ = files_.with_room(bytes, counts);
    }
    if (opens || record.is_data()) {
        part_->note_data(counts);
        file_events_ += counts ? 1 : 0;
    }
    in_event_ = opens;
    event_bytes_ = opens ? 0 : event_bytes_;
}

void StreamChunker::gather(const Record& record) {
    auto& gathered = pending_.gathered;
    const bool is_watermark = record.kind == Kind::watermark;
    if (is_watermark) {
        gathered.resize(gathered.size() - trailing_watermark_bytes_);
    }
    gathered.insert(gathered.end(), record.bytes().begin(), record.bytes().end());
    trailing_watermark_bytes_ = is_watermark ? record.bytes().size() : 0;
}

void StreamChunker::flush() {
    if (!pending_.records().empty()) {
        unwritten_.push_back(std::exchange(pending_, {}));
        trailing_watermark_bytes_ = 0;
    }
    send();
}

void StreamChunker::send() {
    while (part_) {
        if (!part_->failure().empty()) {
            forget_written();
            sent_ = 0;
            part_.reset();
            part_ = files_.current();
            for (const auto& chunk : unwritten_) {
                part_->note_data(false);
                part_->expect(chunk.records().size() + PartFile::chunk_overhead);
            }
        } else if (sent_ < unwritten_.size()) {
            Chunk& chunk = unwritten_[sent_++];
            chunk.ticket = part_->append(stream_, chunk.records(), chunk.contents);
        } else {
            return;
        }
    }
}

void StreamChunker::forget_written() {
    for (; sent_ > 0 && part_->file().is_written(unwritten_.front().ticket); --sent_) {
        recorded_ += unwritten_.front().contents.records;
        unwritten_.pop_front();
    }
}

void StreamChunker::tend() {
    if (part_ && !part_->failure().empty()) {
        flush();
    }
    if (part_ && part_->is_retired() && !in_event_) {
        leave_file();
    }
    forget_written();
}

void StreamChunker::leave_file() {
    // Nothing goes to the next file before this one has all of its share. So neither a crash nor a failed write can
    // leave a hole between the two.
    for (flush(); !unwritten_.empty(); send()) {
        part_->drain();
        forget_written();
    }
    part_.reset();
}

std::optional<Position> StreamChunker::needs_from() const {
    const Chunk& oldest = unwritten_.empty() ? pending_ : unwritten_.front();
    return oldest.in_ring.empty() ? std::nullopt : std::optional{oldest.position};
}

}  // namespace daqling
