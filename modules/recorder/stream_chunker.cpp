#include "modules/recorder/stream_chunker.hpp"

#include <algorithm>

namespace daqling {
namespace {

constexpr std::uint64_t full_chunk_bytes = 1U << 20U;

bool is_bulk(Content content) { return content != Content::hits && content != Content::decisions; }

}  // namespace

StreamChunker::StreamChunker(Input& input, std::uint32_t stream, RunFileWriter& file)
    : input_{input},
      stream_{stream},
      file_{file},
      in_place_{input.is_contiguous() && is_bulk(input.stream().content)},
      // Holding no more than a quarter of the ring back unsent, it can never be what the writer waits for in vain.
      chunk_bytes_{in_place_ ? std::min(full_chunk_bytes, input.ring_bytes() / 4) : full_chunk_bytes / 4} {}

std::uint64_t StreamChunker::take(std::uint64_t budget) {
    std::uint64_t taken = 0;
    while (const Record* record = taken < budget ? input_.peek() : nullptr) {
        const auto bytes = record->bytes();
        if (!in_place_) {
            gather(*record);
        } else if (pending_.empty()) {
            pending_ = bytes;
            pending_position_ = input_.position();
        } else {
            // The ring is mapped twice in a row, so this holds across its end too.
            pending_ = {pending_.data(), pending_.size() + bytes.size()};
        }
        contents_.add(*record);
        taken += bytes.size();
        input_.pop(*record);
        if (pending_.size() + gathered_.size() >= chunk_bytes_) {
            flush();
        }
    }
    return taken;
}

void StreamChunker::gather(const Record& record) {
    const bool is_watermark = record.kind == Kind::watermark;
    if (is_watermark) {
        gathered_.resize(gathered_.size() - trailing_watermark_bytes_);
    }
    gathered_.insert(gathered_.end(), record.bytes().begin(), record.bytes().end());
    trailing_watermark_bytes_ = is_watermark ? record.bytes().size() : 0;
}

void StreamChunker::flush() {
    if (!pending_.empty()) {
        under_way_.push_back({file_.append_in_place(stream_, pending_, contents_), pending_position_});
    } else if (!gathered_.empty()) {
        file_.append_copy(stream_, gathered_, contents_);
    }
    pending_ = {};
    gathered_.clear();
    trailing_watermark_bytes_ = 0;
    contents_ = {};
}

void StreamChunker::release() {
    while (!under_way_.empty() && file_.is_written(under_way_.front().ticket)) {
        under_way_.pop_front();
    }
    if (!under_way_.empty()) {
        input_.hold_from(under_way_.front().position);
    } else {
        input_.hold_from(pending_.empty() ? std::nullopt : std::optional{pending_position_});
    }
}

}  // namespace daqling
