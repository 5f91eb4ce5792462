#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <vector>

#include "daqling_core/platform/file.hpp"
#include "modules/file_reader/packets.hpp"

namespace daqling {

/// A file of packets, one after the other, cut by their format.
class PacketFile : public Packets {
public:
    PacketFile(const std::filesystem::path& path, PacketFormat format);

    [[nodiscard]] const PacketFormat& format() const override { return format_; }
    [[nodiscard]] std::uint64_t size() const override { return size_; }
    std::optional<LocatedPacket> locate(FilePosition position) override;
    void read(std::uint64_t offset, std::span<std::byte> into) override;
    [[nodiscard]] std::string place(std::uint64_t offset) const override;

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
