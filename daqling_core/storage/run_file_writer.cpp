#include "daqling_core/storage/run_file_writer.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daqling_core/platform/error.hpp"

namespace daqling {
namespace {

/// Below this, a copy is cheaper than a write in three pieces.
constexpr std::size_t least_in_place = 64U << 10U;
/// The index goes out in parts, so that memory does not grow with the file.
constexpr std::size_t entries_per_index = 1024;

File create_unfinished(const std::filesystem::path& path) {
    if (std::filesystem::exists(path)) {
        throw Error{"{} exists, and a run file never replaces another", path.string()};
    }
    std::filesystem::path name = path.string().append(unfinished_suffix);
    const auto folder = std::filesystem::absolute(path).parent_path();
    const int nameless = ::open(folder.c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666);
    return nameless >= 0 ? File::adopt(nameless, std::move(name)) : File{name, O_WRONLY | O_CREAT | O_EXCL};
}

struct stat status_of(const File& file) {
    struct stat status{};
    if (::fstat(file.descriptor(), &status) != 0) {
        throw Error{"cannot examine {}: {}", file.path().string(), system_message()};
    }
    return status;
}

void give_name(const File& file) {
    const std::string self = fmt::format("/proc/self/fd/{}", file.descriptor());
    if (status_of(file).st_nlink == 0 &&
        ::linkat(AT_FDCWD, self.c_str(), AT_FDCWD, file.path().c_str(), AT_SYMLINK_FOLLOW) != 0) {
        throw Error{"cannot create {}: {}", file.path().string(), system_message()};
    }
}

/// Writes the header and `head`, so that `head` ends at `header.data_offset + head.size()`.
void lay_out(ChunkHeader& header, std::span<const std::byte> data, std::span<const std::byte> head,
             std::span<std::byte> into) {
    header.data_bytes = static_cast<std::uint32_t>(data.size());
    header.data_crc = crc32c(data);
    header.header_crc = header.compute_crc();
    std::ranges::copy(bytes_of(header), into.begin());
    std::ranges::fill(into.subspan(sizeof header, header.data_offset - sizeof header), std::byte{});
    std::fill(std::ranges::copy(head, into.begin() + header.data_offset).out, into.end(), std::byte{});
}

}  // namespace

RunFileWriter::RunFileWriter(std::filesystem::path path, std::string_view description, Io io)
    : path_{std::move(path)},
      file_{create_unfinished(path_)},
      queue_{file_, write_description(description, io), io == Io::direct} {
    if (!queue_.refusal().empty()) {
        fallback_ += fmt::format("{}io_uring is refused ({})", fallback_.empty() ? "" : ", and ", queue_.refusal());
    }
}

RunFileWriter::~RunFileWriter() {
    if (!closed_) {
        queue_.settle();
        // If even this fails, readers find the same end by the checksums.
        [[maybe_unused]] const int result = ::ftruncate(file_.descriptor(), static_cast<off_t>(queue_.completed_end()));
    }
}

std::uint64_t RunFileWriter::write_description(std::string_view description, Io io) {
    const auto data = std::as_bytes(std::span{description});
    ChunkHeader header{.type = ChunkType::description, .data_offset = sizeof(ChunkHeader)};
    const Mapping buffer{round_up(sizeof header + data.size(), block_bytes)};
    lay_out(header, data, data, buffer.bytes());
    if (io == Io::direct) {
        // Some file systems refuse the flag, and others only the first write with it.
        if (::fcntl(file_.descriptor(), F_SETFL, O_DIRECT) != 0 ||
            (::pwrite(file_.descriptor(), buffer.data(), block_bytes, 0) < 0 && errno == EINVAL)) {
            fallback_ = "the file system refuses O_DIRECT";
            ::fcntl(file_.descriptor(), F_SETFL, 0);
        }
    }
    file_.write_at(0, buffer.bytes());
    give_name(file_);
    return buffer.bytes().size();
}

RunFileWriter::Ticket RunFileWriter::append_in_place(std::uint32_t stream, std::span<const std::byte> records,
                                                     const ChunkContents& contents) {
    index_if_due();
    return append({.stream = stream, .contents = contents}, records, records.size() >= least_in_place);
}

void RunFileWriter::append_copy(std::uint32_t stream, std::span<const std::byte> records,
                                const ChunkContents& contents) {
    index_if_due();
    append({.stream = stream, .contents = contents}, records, false);
}

RunFileWriter::Ticket RunFileWriter::append(ChunkHeader header, std::span<const std::byte> data, bool in_place) {
    while (queue_.full()) {
        queue_.reap(std::chrono::seconds{1});
    }
    // O_DIRECT takes whole, aligned pages. So the ragged head goes behind the header, and the tail into a page of its
    // own.
    std::span<const std::byte> head = data;
    std::span<const std::byte> pages;
    std::span<const std::byte> tail;
    if (in_place) {
        const auto address = reinterpret_cast<std::uintptr_t>(data.data());
        head = data.first(round_up(address, block_bytes) - address);
        tail = data.last((address + data.size()) % block_bytes);
        pages = data.subspan(head.size(), data.size() - head.size() - tail.size());
    }
    const std::size_t front_bytes = round_up(sizeof header + head.size(), block_bytes);
    const std::size_t back_bytes = round_up(tail.size(), block_bytes);
    const Ticket ticket = queue_.submitted();
    Mapping& buffer = buffers_.at(ticket % WriteQueue::depth);
    if (buffer.bytes().size() < front_bytes + back_bytes) {
        buffer = Mapping{std::bit_ceil(front_bytes + back_bytes)};
    }
    const auto front = buffer.bytes().first(front_bytes);
    const auto back = buffer.bytes().subspan(front_bytes, back_bytes);

    header.offset = queue_.submitted_end();
    header.previous_index = last_index_;
    header.data_offset = static_cast<std::uint32_t>(in_place ? front_bytes - head.size() : sizeof header);
    lay_out(header, data, head, front);
    std::fill(std::ranges::copy(tail, back.begin()).out, back.end(), std::byte{});

    preallocate(header.offset + header.total_bytes());
    queue_.append({front, pages, back});
    if (header.type == ChunkType::records) {
        unindexed_.push_back(header);
    }
    return ticket;
}

void RunFileWriter::index_if_due(bool closing) {
    if (unindexed_.size() < (closing ? 1 : entries_per_index)) {
        return;
    }
    const std::uint64_t offset = queue_.submitted_end();
    append({.type = ChunkType::index}, std::as_bytes(std::span{unindexed_}), false);
    unindexed_.clear();
    last_index_ = offset;
}

void RunFileWriter::preallocate(std::uint64_t end) {
    if (end <= allocated_) {
        return;
    }
    // Writes that grow a file go one at a time and cost three times the CPU. A refusal here only costs that speed:
    // if the disk is really full, the write says so.
    const std::uint64_t from = std::max(allocated_, queue_.submitted_end());
    allocated_ = end + std::min<std::uint64_t>({end, most_ahead_, 1U << 30U});
    (void)::fallocate(file_.descriptor(), 0, static_cast<off_t>(from), static_cast<off_t>(allocated_ - from));
}

std::uint64_t RunFileWriter::spare_bytes() const {
    return saturating_subtract(static_cast<std::uint64_t>(status_of(file_).st_blocks) * 512, bytes_appended());
}

void RunFileWriter::forget_unwritten() {
    queue_.settle();
    const std::uint64_t end = queue_.completed_end();
    if (last_index_ >= end) {
        throw Error{"cannot write the index of {}", file_.path().string()};
    }
    std::erase_if(unindexed_, [&](const ChunkHeader& header) { return header.offset >= end; });
    queue_.rewind();
    file_.resize(end);
    allocated_ = end;
}

void RunFileWriter::close() {
    most_ahead_ = 0;
    index_if_due(true);
    append({.type = ChunkType::end}, {}, false);
    queue_.settle();
    queue_.reap();
    file_.resize(queue_.completed_end());
    file_.sync();
    rename_without_replacing(file_.path(), path_);
    closed_ = true;
}

}  // namespace daqling
