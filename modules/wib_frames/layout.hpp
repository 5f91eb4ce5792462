#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>

#include "daqling_core/record/record.hpp"

/// The packets of DUNE's warm interface boards: a row of 14-bit values, one of each channel, for each sample.
namespace daqling::wib {

inline constexpr std::size_t adc_bits = 14;
inline constexpr std::uint32_t adc_max = (1U << adc_bits) - 1;
inline constexpr Ticks ticks_per_sample = 32;
inline constexpr double clock_hz = 62.5e6;

using Frame = std::span<const std::byte>;
using MutableFrame = std::span<std::byte>;

struct Layout {
    std::string_view name;  ///< Of its format.
    bool is_wib2;           ///< Each row is a frame with a header and a trailer of its own.
    std::size_t value_bits;
    std::size_t channels = is_wib2 ? 256 : 64;
    std::size_t samples = is_wib2 ? 12 : 64;
    std::size_t first_row = is_wib2 ? 20 : 32;
    std::size_t row_stride = channels * value_bits / 8 + (is_wib2 ? 24 : 0);
    std::size_t bytes = samples * row_stride + (is_wib2 ? 0 : first_row);
    Ticks ticks = samples * ticks_per_sample;

    [[nodiscard]] std::int16_t adc(Frame frame, std::size_t sample, std::size_t channel) const {
        const auto [offset, shift] = word_of(sample, channel);
        std::uint32_t word = 0;
        std::memcpy(&word, &frame[offset], sizeof word);
        return static_cast<std::int16_t>((word >> shift) & adc_max);
    }

    void set_adc(MutableFrame frame, std::size_t sample, std::size_t channel, std::uint32_t value) const {
        const auto [offset, shift] = word_of(sample, channel);
        std::uint32_t word = 0;
        std::memcpy(&word, &frame[offset], sizeof word);
        word = (word & ~(adc_max << shift)) | (value << shift);
        std::memcpy(&frame[offset], &word, sizeof word);
    }

    /// An id is crate * 100000 + slot * 1000 + stream, within these.
    [[nodiscard]] constexpr std::uint32_t slots() const { return is_wib2 ? 8 : 16; }
    [[nodiscard]] constexpr std::uint32_t streams() const { return is_wib2 ? 64 : 256; }
    [[nodiscard]] constexpr bool can_hold(SourceId id) const {
        return id / 100'000 < 1024 && id / 1000 % 100 < slots() && id % 1000 < streams();
    }

    /// Writes all but the values.
    void set_headers(MutableFrame frame, SourceId id, std::uint64_t sequence, Ticks timestamp) const;

private:
    struct Word {
        std::size_t offset;
        std::size_t shift;
    };

    /// The four bytes that end with a value's last bit, so that reading them never leaves the frame.
    [[nodiscard]] constexpr Word word_of(std::size_t sample, std::size_t channel) const {
        const std::size_t bit = 8 * (first_row + sample * row_stride) + channel * value_bits;
        const std::size_t offset = (bit + value_bits + 7) / 8 - 4;
        return {offset, bit - 8 * offset};
    }
};

inline constexpr Layout wibeth{"wibeth", false, adc_bits};
inline constexpr Layout wib2{"wib2", true, adc_bits};
inline constexpr Layout wibeth_unpacked{"wibeth_unpacked", false, 16};
inline constexpr Layout wib2_unpacked{"wib2_unpacked", true, 16};
inline constexpr std::array layouts{&wibeth, &wib2, &wibeth_unpacked, &wib2_unpacked};

/// Null for any other format.
constexpr const Layout* layout_called(std::string_view name) {
    for (const Layout* layout : layouts) {
        if (layout->name == name) {
            return layout;
        }
    }
    return nullptr;
}

}  // namespace daqling::wib
