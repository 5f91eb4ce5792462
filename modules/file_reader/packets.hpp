#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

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
    /// Set if a stretch of its source that was not recorded lies before it: the packets that are lost nonetheless.
    std::optional<std::uint64_t> resumes;

    [[nodiscard]] FilePosition next() const { return {position.offset + size, position.index + 1}; }
};

/// The packets of a file, as if they lay one after the other.
class Packets {
public:
    Packets() = default;
    Packets(const Packets&) = delete;
    Packets& operator=(const Packets&) = delete;
    virtual ~Packets() = default;

    [[nodiscard]] virtual const PacketFormat& format() const = 0;
    [[nodiscard]] virtual std::uint64_t size() const = 0;

    /// Empty if no whole packet begins there. Without a timestamp in the format, a packet's time is its index.
    virtual std::optional<LocatedPacket> locate(FilePosition position) = 0;
    /// From within one packet.
    virtual void read(std::uint64_t offset, std::span<std::byte> into) = 0;

    /// Where a user finds that packet, such as "at byte 7200".
    [[nodiscard]] virtual std::string place(std::uint64_t offset) const = 0;
    /// Whether the file shows that more should have followed the source's last packet.
    [[nodiscard]] virtual bool ends_in_loss(SourceId /*source*/) const { return false; }
};

}  // namespace daqling
