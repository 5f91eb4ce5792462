#include "daqling_core/readback/chunk_reader.hpp"

#include <fcntl.h>

#include "daqling_core/config/units.hpp"

namespace daqling {

ChunkReader::ChunkReader(const std::filesystem::path& path) : reader_{File{path, O_RDONLY}} {}

std::optional<ChunkHeader> ChunkReader::recall(std::uint64_t place) const {
    const auto header = reader_.header_listed_at(place);
    return header && header->type == ChunkType::records ? header : std::nullopt;
}

bool ChunkReader::read(const ChunkHeader& header, std::span<std::byte> into) {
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
        note({held});
        return false;
    };
    try {
        reader_.read(header, into);
        if (reader_.header_at(header.offset) != header) {
            note({fmt::format("{}: the header of the chunk at byte {} is damaged. The index has a copy", reader_.name(),
                              header.offset),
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
