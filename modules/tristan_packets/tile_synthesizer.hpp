#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "daqling_core/record/packet_format.hpp"
#include "modules/tristan_packets/beta_spectrum.hpp"

namespace daqling::tristan {

inline constexpr std::uint32_t packet_bytes = 3392;
inline constexpr std::uint32_t event_bytes = 16;
inline constexpr std::uint32_t events_per_packet = packet_bytes / event_bytes;
inline constexpr std::uint32_t channels_per_tile = 166;
/// So many have channel numbers that fit 16 bits.
inline constexpr std::uint32_t most_tiles = 65536 / channels_per_tile;
/// At a tile's 16.6 million events a second.
inline constexpr Ticks nanoseconds_per_packet = 12771;

/// The packets of the histogram mode are those of the list mode: only the receiver treats them differently.
enum class Mode : std::uint8_t { waveform, list_wave, list };

Mode mode_named(std::string_view name);
/// Whether packets of this mode have this format: in either byte order, with or without their `id` as a counter.
bool fits(const PacketFormat& format, Mode mode);

/// Makes up the packets of tiles that look at tritium.
class TileSynthesizer {
public:
    struct Settings {
        Mode mode = Mode::list;
        std::uint64_t seed = 1;
        std::uint32_t classes = 4;
        double noise_rms = 4;
        bool big_endian = false;
    };

    explicit TileSynthesizer(const Settings& settings);

    /// What the detector saw follows from the seed, `tile` and `number` alone. The ids follow from `counter`.
    void fill(std::span<std::byte> packet, std::uint32_t tile, std::uint64_t number, std::uint64_t counter,
              Ticks time) const;

private:
    class Random;

    template <bool big_endian>
    void fill_in_order(std::span<std::byte> packet, std::uint32_t tile, std::uint64_t number, std::uint64_t counter,
                       Ticks time) const;
    /// Returns its energy.
    template <bool big_endian>
    std::uint32_t write_event(std::byte* to, std::uint32_t tile, std::uint64_t id, Ticks time, Random& random) const;
    void draw_noise(std::span<std::uint16_t> samples, Random& random) const;
    void add_pulse(std::span<std::uint16_t> samples, std::uint32_t energy) const;

    Settings settings_;
    BetaSpectrum spectrum_;
    std::vector<std::uint16_t> noise_;  ///< On the baseline. A packet takes a stretch of it.
    std::vector<std::uint16_t> pulse_;  ///< With a height of 2^15.
};

}  // namespace daqling::tristan
