#include "daqling_core/storage/chunk.hpp"

#include <isa-l/crc.h>

namespace daqling {

std::uint32_t crc32c(std::span<const std::byte> bytes) {
    constexpr std::size_t most_at_once = 1U << 30U;  // ISA-L takes the length as an int.
    std::uint32_t state = ~0U;
    while (!bytes.empty()) {
        const std::size_t count = std::min(bytes.size(), most_at_once);
        state = ::crc32_iscsi(reinterpret_cast<unsigned char*>(const_cast<std::byte*>(bytes.data())),
                              static_cast<int>(count), state);
        bytes = bytes.subspan(count);
    }
    return ~state;
}

std::uint32_t ChunkHeader::compute_crc() const {
    return crc32c(bytes_of(*this).first(offsetof(ChunkHeader, header_crc)));
}

}  // namespace daqling
