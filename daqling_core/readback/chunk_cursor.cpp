#include "daqling_core/readback/chunk_cursor.hpp"

#include "daqling_core/config/units.hpp"

namespace daqling {

ChunkCursor::ChunkCursor(const std::filesystem::path& path) : reader_{path, description_damage_} {
    try {
        std::ranges::copy(reader_.index_chunks(), std::back_inserter(index_chunks_));
    } catch (const DamagedFile&) {
        walking_ = true;  // The walk will come to the place, and name it.
    }
}

std::optional<ChunkHeader> ChunkCursor::next() {
    while (!walking_ && entries_.empty() && !index_chunks_.empty()) {
        try {
            const ChunkHeader& index = index_chunks_.front();
            std::ranges::copy(reader_.entries_of(index), std::back_inserter(entries_));
            listed_until_ = index.offset + index.total_bytes();
            index_chunks_.pop_front();
        } catch (const DamagedFile& damage) {
            damage_.push_back({damage.what(), true});
            walking_ = true;
            if (listed_until_ > 0) {
                reader_.seek(listed_until_);
            }
        }
    }
    while (walking_) {
        try {
            return reader_.next();
        } catch (const DamagedFile& damage) {
            damage_.push_back({damage.what(), damage.harmless});
        }
    }
    if (entries_.empty()) {
        return std::nullopt;
    }
    const ChunkHeader entry = entries_.front();
    entries_.pop_front();
    return entry;
}

bool ChunkCursor::read(const ChunkHeader& header, std::span<std::byte> into) {
    const auto note_loss = [&](const std::string& text) {
        const ChunkContents& contents = header.contents;
        std::string held =
            fmt::format("{}. It held {} records, {}", text, contents.records, Size{contents.payload_bytes}.text());
        if (contents.earliest <= contents.latest) {
            held += fmt::format(", from time {} to {}", contents.earliest, contents.latest);
        }
        if (contents.events > 0) {
            held += fmt::format(", and {} events from number {} on", contents.events, contents.first_event);
        }
        damage_.push_back({held});
        return false;
    };
    try {
        reader_.read(header, into);
        if (reader_.header_at(header.offset) != header) {
            damage_.push_back({fmt::format("{}: the header of the chunk at byte {} is damaged. The index has a copy",
                                           reader_.name(), header.offset),
                               true});
        }
        return true;
    } catch (const DamagedFile& damage) {
        return note_loss(damage.what());
    } catch (const Error& error) {  // A bad sector.
        return note_loss(fmt::format("{}, in the chunk at byte {}", error.what(), header.offset));
    }
}

}  // namespace daqling
