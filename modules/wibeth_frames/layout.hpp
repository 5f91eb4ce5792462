#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "daqling_core/record/record.hpp"

/// DUNE's WIBEth frame: a header, then a row of 64 channels of 14 bits for each of 64 samples.
namespace daqling::wibeth {

inline constexpr std::size_t channels = 64;
inline constexpr std::size_t samples = 64;
inline constexpr std::size_t adc_bits = 14;
inline constexpr std::uint32_t adc_max = (1U << adc_bits) - 1;
inline constexpr std::size_t header_bytes = 32;
inline constexpr std::size_t row_bytes = channels * adc_bits / 8;
inline constexpr std::size_t frame_bytes = header_bytes + samples * row_bytes;
inline constexpr Ticks ticks_per_sample = 32;
inline constexpr Ticks ticks_per_frame = samples * ticks_per_sample;
inline constexpr double clock_hz = 62.5e6;

using Frame = std::span<const std::byte, frame_bytes>;
using MutableFrame = std::span<std::byte, frame_bytes>;

/// The four bytes that end with a value's last bit, so that reading them never leaves the frame.
struct AdcWord {
    std::size_t offset;
    std::uint32_t shift;

    constexpr AdcWord(std::size_t sample, std::size_t channel)
        : offset{header_bytes + sample * row_bytes + ((channel + 1) * adc_bits + 7) / 8 - 4},
          shift{static_cast<std::uint32_t>(8 * (header_bytes + sample * row_bytes - offset) + channel * adc_bits)} {}
};

inline std::int16_t adc(Frame frame, std::size_t sample, std::size_t channel) {
    const AdcWord at{sample, channel};
    std::uint32_t word = 0;
    std::memcpy(&word, &frame[at.offset], sizeof word);
    return static_cast<std::int16_t>((word >> at.shift) & adc_max);
}

inline void set_adc(MutableFrame frame, std::size_t sample, std::size_t channel, std::uint32_t value) {
    const AdcWord at{sample, channel};
    std::uint32_t word = 0;
    std::memcpy(&word, &frame[at.offset], sizeof word);
    word = (word & ~(adc_max << at.shift)) | (value << at.shift);
    std::memcpy(&frame[at.offset], &word, sizeof word);
}

/// Whether a header can hold this id, which is crate * 100000 + slot * 1000 + stream.
constexpr bool is_source_id(SourceId id) { return id / 100'000 < 1024 && id / 1000 % 100 < 16 && id % 1000 < 256; }

inline void set_header(MutableFrame frame, SourceId id, std::uint64_t sequence, Ticks timestamp) {
    constexpr std::uint64_t horizontal_drift_detector = 3;
    constexpr std::uint64_t block_length = (frame_bytes - 8) / 8;
    const std::uint64_t crate = id / 100'000;
    const std::uint64_t slot = id / 1000 % 100;
    const std::uint64_t stream = id % 1000;
    const std::uint64_t first = horizontal_drift_detector << 6U | crate << 12U | slot << 22U | stream << 26U |
                                (sequence & 0xFFFU) << 40U | block_length << 52U;
    std::memset(frame.data(), 0, header_bytes);
    std::memcpy(frame.data(), &first, sizeof first);
    std::memcpy(&frame[8], &timestamp, sizeof timestamp);
}

}  // namespace daqling::wibeth
