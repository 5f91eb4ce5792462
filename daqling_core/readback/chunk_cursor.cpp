#include "daqling_core/readback/chunk_cursor.hpp"

namespace daqling {
namespace {

RunFileReader open_whatever_its_description(const std::filesystem::path& path) {
    std::string ignored;
    return {path, ignored};
}

}  // namespace

ChunkCursor::ChunkCursor(const std::filesystem::path& path) : ChunkReader{open_whatever_its_description(path)} {
    try {
        std::ranges::copy(reader().index_chunks(), std::back_inserter(index_chunks_));
    } catch (const DamagedFile&) {
        walking_ = true;  // The walk will come to the place, and name it.
    }
}

std::optional<ChunkHeader> ChunkCursor::next() {
    while (!walking_ && entries_.empty() && !index_chunks_.empty()) {
        try {
            const ChunkHeader& index = index_chunks_.front();
            std::ranges::copy(reader().entries_of(index), std::back_inserter(entries_));
            entries_end_ = index.offset + index.data_offset + index.data_bytes;
            listed_until_ = index.offset + index.total_bytes();
            index_chunks_.pop_front();
        } catch (const DamagedFile& damage) {
            note({damage.what(), true});
            walking_ = true;
            if (listed_until_ > 0) {
                walker().seek(listed_until_);
            }
        }
    }
    while (walking_) {
        try {
            const auto header = walker().next();
            place_ = header ? header->offset : place_;
            return header;
        } catch (const DamagedFile& damage) {
            note({damage.what(), damage.harmless});
        }
    }
    if (entries_.empty()) {
        return std::nullopt;
    }
    place_ = entries_end_ - entries_.size() * sizeof(ChunkHeader);
    const ChunkHeader entry = entries_.front();
    entries_.pop_front();
    return entry;
}

}  // namespace daqling
