#include "daqling_core/storage/run_file_reader.hpp"

#include <fcntl.h>

namespace daqling {
namespace {

bool holds_whole_records(std::span<const std::byte> data) {
    while (data.size() >= sizeof(Header) && record_stride(Record::at(data.data()).size) <= data.size()) {
        data = data.subspan(record_stride(Record::at(data.data()).size));
    }
    return data.empty();
}

}  // namespace

RunFileReader::RunFileReader(const std::filesystem::path& path) : file_{path, O_RDONLY}, size_{file_.size()} {
    ChunkHeader start{.marker = {}};
    const auto length = file_.read_at(0, std::as_writable_bytes(std::span{&start, 1}));
    if (length > 0 && start.marker != chunk_marker) {
        throw Error{"{} is not a run file", name()};
    }
    const auto header = header_at(0);
    if (start.version > run_file_version) {
        throw Error{"{} has format version {}, and this daqling-core reads up to {}. Upgrade it.", name(),
                    start.version, run_file_version};
    }
    if (!header || header->type != ChunkType::description) {
        throw DamagedFile{"{}: the description at its start is damaged or cut", name()};
    }
    description_.resize(header->data_bytes);
    read(*header, std::as_writable_bytes(std::span{description_}));
    next_ = header->total_bytes();
}

std::optional<ChunkHeader> RunFileReader::header_at(std::uint64_t offset) const {
    ChunkHeader header;
    const bool sound = file_.read_at(offset, std::as_writable_bytes(std::span{&header, 1})) == sizeof header &&
                       header.marker == chunk_marker && header.header_crc == header.compute_crc() &&
                       header.offset == offset && header.data_offset >= sizeof header &&
                       offset + header.data_offset + header.data_bytes <= size_;
    return sound ? std::optional{header} : std::nullopt;
}

std::optional<ChunkHeader> RunFileReader::next() {
    while (next_) {
        const std::uint64_t offset = *next_;
        const auto header = header_at(offset);
        if (!header) {
            std::uint64_t resume = offset + block_bytes;
            while (resume < size_ && !header_at(resume)) {
                resume += block_bytes;
            }
            if (resume < size_) {
                next_ = resume;
                throw DamagedFile{"{}: bytes {} to {} are damaged", name(), offset, resume};
            }
            next_.reset();
            throw DamagedFile{"{} was cut or never closed: its whole chunks end at byte {}", name(), offset};
        }
        next_ = offset + header->total_bytes();
        if (header->type == ChunkType::records) {
            return header;
        }
        if (header->type == ChunkType::end) {
            next_.reset();
            if (offset + block_bytes < size_) {
                throw DamagedFile{
                    "{} goes on behind its end, at byte {}. Run files cannot be joined; put them in one folder", name(),
                    offset + block_bytes};
            }
        }
    }
    return std::nullopt;
}

void RunFileReader::read(const ChunkHeader& header, std::span<std::byte> into) const {
    if (file_.read_at(header.offset + header.data_offset, into) != header.data_bytes ||
        crc32c(into) != header.data_crc) {
        throw DamagedFile{"{}: the chunk at byte {} does not match its checksum", name(), header.offset};
    }
    if (header.type == ChunkType::records && !holds_whole_records(into)) {
        throw DamagedFile{"{}: the chunk at byte {} does not hold whole records", name(), header.offset};
    }
}

std::vector<ChunkHeader> RunFileReader::index() const {
    auto chunk = size_ % block_bytes == 0 ? header_at(size_ - block_bytes) : std::nullopt;
    if (!chunk || chunk->type != ChunkType::end) {
        throw DamagedFile{"{} was cut or never closed, so it has no whole index", name()};
    }
    std::vector<ChunkHeader> entries;
    while (const std::uint64_t offset = chunk->previous_index) {
        chunk = offset < chunk->offset ? header_at(offset) : std::nullopt;
        if (!chunk || chunk->type != ChunkType::index || chunk->data_bytes % sizeof(ChunkHeader) != 0) {
            throw DamagedFile{"{}: the index at byte {} is damaged", name(), offset};
        }
        std::vector<ChunkHeader> part(chunk->data_bytes / sizeof(ChunkHeader));
        read(*chunk, std::as_writable_bytes(std::span{part}));
        entries.insert(entries.end(), part.rbegin(), part.rend());
    }
    std::ranges::reverse(entries);
    return entries;
}

}  // namespace daqling
