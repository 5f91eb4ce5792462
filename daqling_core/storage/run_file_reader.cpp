#include "daqling_core/storage/run_file_reader.hpp"

#include <fcntl.h>

namespace daqling {
namespace {

/// How far into a file that does not begin as a run file a chunk is sought.
constexpr std::uint64_t bytes_searched = 64U << 20U;

bool holds_whole_records(std::span<const std::byte> data) {
    while (data.size() >= sizeof(Header) && record_stride(Record::at(data.data()).size) <= data.size()) {
        data = data.subspan(record_stride(Record::at(data.data()).size));
    }
    return data.empty();
}

bool is_header(const ChunkHeader& header) {
    return header.marker == chunk_marker && header.header_crc == header.compute_crc() &&
           header.offset % block_bytes == 0 && header.data_offset >= sizeof header;
}

/// Returns whether one flipped bit, in `bytes` or in `crc`, explains why they disagree. It is then flipped back.
bool correct_one_bit(std::span<std::byte> bytes, std::uint32_t& crc) {
    constexpr std::uint32_t polynomial = 0x82F63B78;
    const std::uint32_t difference = crc32c(bytes) ^ crc;
    if (std::has_single_bit(difference)) {
        crc ^= difference;
        return true;
    }
    // A CRC is linear: what a bit adds to it depends only on the number of bits that follow.
    std::uint32_t effect = 1;
    for (std::size_t bit = 8 * bytes.size(); bit-- > 0;) {
        effect = (effect >> 1U) ^ ((effect & 1U) != 0 ? polynomial : 0);
        if (effect == difference) {
            bytes[bit / 8] ^= std::byte{1} << (bit % 8);
            return true;
        }
    }
    return false;
}

/// The file's first bytes, and whether a bit of them had to be corrected.
std::pair<ChunkHeader, bool> first_header(const File& file) {
    ChunkHeader header{.marker = {}};
    const auto bytes = std::as_writable_bytes(std::span{&header, 1});
    const bool corrected = file.read_at(0, bytes) == sizeof header &&
                           correct_one_bit(bytes.first(offsetof(ChunkHeader, header_crc)), header.header_crc);
    return {header, corrected};
}

DamagedFile harmless(DamagedFile damage) {
    damage.harmless = true;
    return damage;
}

}  // namespace

bool begins_as_run_file(const std::filesystem::path& path) {
    return first_header(File{path, O_RDONLY}).first.marker == chunk_marker;
}

RunFileReader::RunFileReader(const std::filesystem::path& path) : file_{path, O_RDONLY}, size_{file_.size()} {
    if (const auto damage = read_description(); !damage.empty()) {
        throw DamagedFile{"{}", damage};
    }
}

RunFileReader::RunFileReader(const std::filesystem::path& path, std::string& damage)
    : file_{path, O_RDONLY}, size_{file_.size()} {
    damage = read_description();
}

std::string RunFileReader::read_description() {
    auto [header, corrected] = first_header(file_);
    if (header.marker == chunk_marker && header.version > run_file_version) {
        throw Error{"{} has format version {}, and this daqling-core reads up to {}. Upgrade it.", name(),
                    header.version, run_file_version};
    }
    if (is_header(header) && header.offset == 0 && header.type == ChunkType::description &&
        std::uint64_t{header.data_offset} + header.data_bytes <= size_) {
        description_.resize(header.data_bytes);
        const auto text = std::as_writable_bytes(std::span{description_});
        const bool sound = file_.read_at(header.data_offset, text) == text.size() && crc32c(text) == header.data_crc;
        next_ = header.total_bytes();
        if (sound || correct_one_bit(text, header.data_crc)) {
            return sound && !corrected ? "" : fmt::format("{}: the description at its start has a flipped bit", name());
        }
        description_.clear();
    } else {
        const auto extension = file_.path().extension();
        const bool expected = header.marker == chunk_marker || extension == ".daq" || extension == unfinished_suffix;
        if (const auto chunk = find_chunk(block_bytes, expected ? size_ : std::min(size_, bytes_searched))) {
            next_ = chunk->offset;
        } else if (!expected) {
            throw Error{"{} is not a run file", name()};
        } else if (header.marker != chunk_marker && size_ >= chunk_marker.size()) {
            return fmt::format("{} is not a run file, or nothing of it is left", name());
        }
    }
    return fmt::format("{}: the description at its start is damaged or cut", name());
}

std::optional<ChunkHeader> RunFileReader::header_at(std::uint64_t offset) const {
    const auto header = header_listed_at(offset);
    return header && header->offset == offset ? header : std::nullopt;
}

std::optional<ChunkHeader> RunFileReader::header_listed_at(std::uint64_t place) const {
    ChunkHeader header;
    const bool sound =
        place < size_ && file_.read_at(place, std::as_writable_bytes(std::span{&header, 1})) == sizeof header &&
        is_header(header) && header.offset < size_ && header.offset + header.data_offset + header.data_bytes <= size_;
    return sound ? std::optional{header} : std::nullopt;
}

std::optional<ChunkHeader> RunFileReader::find_chunk(std::uint64_t offset, std::uint64_t limit) const {
    for (; offset < limit; offset += block_bytes) {
        if (const auto header = header_at(offset)) {
            return header;
        }
    }
    return std::nullopt;
}

DamagedFile RunFileReader::pass_damage(std::uint64_t offset) {
    const auto resume = find_chunk(offset + block_bytes, size_);
    if (!resume) {
        next_.reset();
        return DamagedFile{"{} was cut or never closed: its whole chunks end at byte {}", name(), offset};
    }
    next_ = resume->offset;
    const bool only_index = resume->previous_index == offset &&
                            resume->offset - offset == round_up((unindexed_ + 1) * sizeof(ChunkHeader), block_bytes);
    if (only_index) {
        unindexed_ = 0;
        return harmless(DamagedFile{"{}: the index at byte {} is damaged", name(), offset});
    }
    return DamagedFile{"{}: bytes {} to {} are damaged", name(), offset, resume->offset};
}

std::optional<ChunkHeader> RunFileReader::next() {
    while (next_) {
        const std::uint64_t offset = *next_;
        const auto header = header_at(offset);
        if (!header) {
            throw pass_damage(offset);
        }
        next_ = offset + header->total_bytes();
        if (header->type == ChunkType::records) {
            ++unindexed_;
            return header;
        }
        unindexed_ = 0;
        if (header->type == ChunkType::end) {
            next_.reset();
            if (offset + block_bytes > size_) {
                throw harmless(DamagedFile{"{} was cut in its last block, at byte {}", name(), size_});
            }
            if (offset + block_bytes < size_) {
                throw DamagedFile{
                    "{} goes on behind its end, at byte {}. Run files cannot be joined; put "
                    "them in one folder",
                    name(), offset + block_bytes};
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

std::vector<ChunkHeader> RunFileReader::index_chunks() const {
    auto chunk = size_ % block_bytes == 0 ? header_at(size_ - block_bytes) : std::nullopt;
    if (!chunk || chunk->type != ChunkType::end) {
        throw DamagedFile{"{} was cut or never closed, so it has no whole index", name()};
    }
    std::vector<ChunkHeader> chunks;
    while (const std::uint64_t offset = chunk->previous_index) {
        chunk = offset < chunk->offset ? header_at(offset) : std::nullopt;
        if (!chunk || chunk->type != ChunkType::index || chunk->data_bytes % sizeof(ChunkHeader) != 0) {
            throw DamagedFile{"{}: the index at byte {} is damaged", name(), offset};
        }
        chunks.push_back(*chunk);
    }
    std::ranges::reverse(chunks);
    return chunks;
}

std::vector<ChunkHeader> RunFileReader::entries_of(const ChunkHeader& index_chunk) const {
    std::vector<ChunkHeader> entries(index_chunk.data_bytes / sizeof(ChunkHeader));
    const auto bytes = std::as_writable_bytes(std::span{entries});
    // Readers use an entry in place of the header, so a right checksum is not enough: each must be of a chunk of
    // records that lies behind the one before it, and between the two indexes.
    std::uint64_t free_from = saturating_add(index_chunk.previous_index, block_bytes);
    const auto is_sound = [&](const ChunkHeader& entry) {
        const std::uint64_t end = saturating_add(entry.offset, entry.total_bytes());
        return is_header(entry) && entry.type == ChunkType::records && entry.offset >= std::exchange(free_from, end) &&
               end <= index_chunk.offset;
    };
    if (file_.read_at(index_chunk.offset + index_chunk.data_offset, bytes) != index_chunk.data_bytes ||
        crc32c(bytes) != index_chunk.data_crc || !std::ranges::all_of(entries, is_sound)) {
        throw DamagedFile{"{}: the index at byte {} is damaged", name(), index_chunk.offset};
    }
    return entries;
}

std::vector<ChunkHeader> RunFileReader::index() const {
    std::vector<ChunkHeader> entries;
    for (const auto& chunk : index_chunks()) {
        std::ranges::copy(entries_of(chunk), std::back_inserter(entries));
    }
    return entries;
}

}  // namespace daqling
