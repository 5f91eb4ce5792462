#pragma once

#include <optional>
#include <span>

#include "daqling_core/platform/memory.hpp"
#include "daqling_core/record/packet_format.hpp"

namespace daqling {

/// The receive buffer of one stream, which it cuts into packets by the format's `size`. No byte is moved within it.
class PacketCutter {
public:
    PacketCutter(const PacketFormat& format, std::uint32_t largest);

    /// Where the stream's next bytes go. Only while there is neither a whole packet nor an impossible length.
    [[nodiscard]] std::span<std::byte> room() const;
    void add(std::size_t bytes);

    /// The next packet, or nothing if it is not yet whole.
    [[nodiscard]] std::span<const std::byte> front() const;
    void pop();

    /// What the next packet gives as its length, if that cannot be. The stream cannot be followed beyond it.
    [[nodiscard]] std::optional<std::uint64_t> impossible_length() const { return impossible_length_; }
    [[nodiscard]] std::size_t held_bytes() const { return end_ - begin_; }

private:
    /// Only the packet that straddles this mark is read beyond it, so that the buffer is empty when that one is gone.
    static constexpr std::size_t batch_bytes = 512U << 10U;

    void measure();

    PacketFormat format_;
    std::uint32_t header_bytes_;
    std::uint32_t largest_;
    Mapping memory_;
    std::size_t begin_ = 0;
    std::size_t end_ = 0;
    std::size_t needed_ = 0;  ///< The next packet's length, or that of its header until that is in.
    std::optional<std::uint64_t> impossible_length_;
};

}  // namespace daqling
