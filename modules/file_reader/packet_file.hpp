#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <vector>

#include "daqling_core/platform/file.hpp"
#include "daqling_core/record/packet_format.hpp"

namespace daqling {

/// Where a packet begins in a file.
struct FilePosition {
    std::uint64_t offset = 0;
    std::uint64_t index = 0;  ///< The number of packets before it.
};

struct LocatedPacket {
    FilePosition position;
    std::uint32_t size = 0;
    PacketStamp stamp;

    [[nodiscard]] FilePosition next() const { return {position.offset + size, position.index + 1}; }
};

/// A file of packets, one after the other, cut by their format.
class PacketFile {
public:
    PacketFile(const std::filesystem::path& path, PacketFormat format);

    [[nodiscard]] const PacketFormat& format() const { return format_; }
    [[nodiscard]] std::uint64_t size() const { return size_; }

    /// Empty if no whole packet begins there. Without a timestamp in the format, a packet's time is its index.
    std::optional<LocatedPacket> locate(FilePosition position);
    void read(std::uint64_t offset, std::span<std::byte> into);

private:
    struct Block {
        std::optional<std::uint64_t> number;
        std::vector<std::byte> bytes;
    };

    void read_exactly(std::uint64_t offset, std::span<std::byte> into) const;

    File file_;
    std::uint64_t size_;
    PacketFormat format_;
    std::vector<std::byte> header_;
    std::uint32_t last_packet_size_ = 0;
    std::vector<Block> cache_;
};

}  // namespace daqling
