#include "modules/wib_frames/layout.hpp"

namespace daqling::wib {

void Layout::set_headers(MutableFrame frame, SourceId id, std::uint64_t sequence, Ticks timestamp) const {
    constexpr std::uint64_t horizontal_drift_detector = 3;
    const std::uint64_t crate = id / 100'000;
    const std::uint64_t slot = id / 1000 % 100;
    const std::uint64_t stream = id % 1000;
    const std::uint64_t address = horizontal_drift_detector << 6U | crate << 12U | slot << 22U | stream << 26U;
    if (!is_wib2) {
        const std::uint64_t block_length = (bytes - 8) / 8;
        const std::uint64_t first = address | (sequence & 0xFFFU) << 40U | block_length << 52U;
        std::memcpy(frame.data(), &first, sizeof first);
        std::memcpy(&frame[8], &timestamp, sizeof timestamp);
        std::memset(&frame[16], 0, 16);
        return;
    }
    for (std::size_t sample = 0; sample < samples; ++sample) {
        const auto row = frame.subspan(sample * row_stride, row_stride);
        const Ticks time = timestamp + sample * ticks_per_sample;
        std::memcpy(row.data(), &address, 4);
        std::memcpy(&row[4], &time, sizeof time);
        std::memset(&row[12], 0, 8);
        std::memset(&row[row_stride - 4], 0, 4);
    }
}

}  // namespace daqling::wib
