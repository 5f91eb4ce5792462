#include "modules/file_reader/packet_file.hpp"

#include <fcntl.h>

#include <algorithm>

#include "daqling_core/platform/error.hpp"

namespace daqling {
namespace {

/// Packets from this size on are worth a system call each. Smaller ones come through a cache of blocks.
constexpr std::uint32_t large_packet = 2048;
constexpr std::uint64_t cache_block_bytes = 16U << 10U;
/// A prime, so that the parts of a joined file seldom compete for one block.
constexpr std::size_t cache_blocks = 251;

}  // namespace

PacketFile::PacketFile(const std::filesystem::path& path, PacketFormat format)
    : file_{path, O_RDONLY},
      size_{file_.size()},
      format_{std::move(format)},
      header_(format_.header_bytes()),
      cache_(cache_blocks) {}

std::optional<LocatedPacket> PacketFile::locate(FilePosition position) {
    const std::uint64_t left = size_ - std::min(size_, position.offset);
    if (left < header_.size()) {
        return std::nullopt;
    }
    read(position.offset, header_);
    const std::uint64_t size = format_.fixed_size ? *format_.fixed_size : format_.read(format_.size, header_);
    if (size == 0 || size < header_.size() || size > std::min<std::uint64_t>(left, max_payload_bytes)) {
        return std::nullopt;
    }
    last_packet_size_ = static_cast<std::uint32_t>(size);
    LocatedPacket packet{position, last_packet_size_, format_.stamp(header_)};
    if (format_.timestamp.empty()) {
        packet.stamp.time = position.index;
    }
    return packet;
}

void PacketFile::read(std::uint64_t offset, std::span<std::byte> into) {
    if (std::max<std::size_t>(last_packet_size_, into.size()) >= large_packet) {
        read_exactly(offset, into);
        return;
    }
    while (!into.empty()) {
        const std::uint64_t number = offset / cache_block_bytes;
        Block& block = cache_[number % cache_blocks];
        if (block.number != number) {
            block.bytes.resize(std::min(cache_block_bytes, size_ - number * cache_block_bytes));
            read_exactly(number * cache_block_bytes, block.bytes);
            block.number = number;
        }
        const auto part = std::span{block.bytes}.subspan(offset % cache_block_bytes);
        const std::size_t count = std::min(part.size(), into.size());
        std::memcpy(into.data(), part.data(), count);
        into = into.subspan(count);
        offset += count;
    }
}

std::string PacketFile::place(std::uint64_t offset) const { return fmt::format("at byte {}", offset); }

void PacketFile::read_exactly(std::uint64_t offset, std::span<std::byte> into) const {
    if (file_.read_at(offset, into) != into.size()) {
        throw Error{"{} has become shorter while it was read", file_.path().string()};
    }
}

}  // namespace daqling
