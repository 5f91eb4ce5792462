#include "modules/tristan_packets/tile_synthesizer.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

namespace daqling::tristan {
namespace {

constexpr std::size_t waveform_header_bytes = 8;
constexpr std::size_t most_samples = (packet_bytes - waveform_header_bytes) / 2;
constexpr Ticks nanoseconds_per_event = nanoseconds_per_packet / events_per_packet;
constexpr double baseline = 8192;
constexpr std::size_t noise_starts = 1U << 15U;
constexpr std::size_t pulse_samples = 256;
constexpr std::size_t samples_before_trigger = 200;
/// A channel has 100,000 pulses a second, and a packet 27 µs of it.
constexpr std::size_t pulses_per_waveform = 3;
/// An ADC count is 4 eV.
constexpr unsigned energy_to_height_shift = 11;

/// The lowest `bytes` of `number` in the packet's byte order, as the low bytes of a word in this machine's.
template <bool big_endian>
constexpr std::uint64_t ordered(std::uint64_t number, unsigned bytes) {
    const unsigned unused_bits = 64 - 8 * bytes;
    return big_endian ? __builtin_bswap64(number) >> unused_bits : number << unused_bits >> unused_bits;
}

}  // namespace

/// wyrand, which costs one multiplication and can start anywhere.
class TileSynthesizer::Random {
public:
    explicit Random(std::uint64_t seed) : state_{seed} {}

    std::uint64_t next() {
        __extension__ using Wide = unsigned __int128;
        state_ += 0xA076'1D64'78BD'642F;
        const Wide product = Wide{state_} * (state_ ^ 0xE703'7ED1'A0B4'28DB);
        return static_cast<std::uint64_t>(product) ^ static_cast<std::uint64_t>(product >> 64U);
    }

    /// Another series, for each `key` a different one.
    Random branch(std::uint64_t key) { return Random{Random{next() + key}.next()}; }
    /// In (0, 1].
    double uniform() { return static_cast<double>((next() >> 11U) + 1) * 0x1p-53; }

private:
    std::uint64_t state_;
};

Mode mode_named(std::string_view name) {
    return name == "waveform" ? Mode::waveform : name == "list_wave" ? Mode::list_wave : Mode::list;
}

bool fits(const PacketFormat& format, Mode mode) {
    PacketFormat made{.name = "tristan",
                      .big_endian = format.big_endian,
                      .source_is_sender = format.source_is_sender,
                      .fixed_size = packet_bytes};
    if (!format.sequence.empty()) {
        made.sequence = {{.offset = 0, .bytes = 2, .bits = 16}};
        made.sequence_step = mode == Mode::list ? events_per_packet : 1;
    }
    return format == made;
}

TileSynthesizer::TileSynthesizer(const Settings& settings) : settings_{settings} {
    Random random{settings.seed};
    while (settings.mode != Mode::list && noise_.size() < noise_starts + most_samples) {
        const double radius = std::sqrt(-2 * std::log(random.uniform()));
        const double sample =
            baseline + settings.noise_rms * radius * std::cos(2 * std::numbers::pi * random.uniform());
        noise_.push_back(static_cast<std::uint16_t>(std::clamp(std::round(sample), 0.0, 2 * baseline)));
    }
    constexpr double rise_samples = 4;
    constexpr double decay_samples = 32;
    for (std::size_t sample = 0; sample < pulse_samples; ++sample) {
        const double time = static_cast<double>(sample) - rise_samples;
        const double height = time < 0 ? 1 + time / rise_samples : std::exp(-time / decay_samples);
        pulse_.push_back(static_cast<std::uint16_t>(height * 0x1p15));
    }
}

void TileSynthesizer::fill(std::span<std::byte> packet, std::uint32_t tile, std::uint64_t number, std::uint64_t counter,
                           Ticks time) const {
    settings_.big_endian ? fill_in_order<true>(packet, tile, number, counter, time)
                         : fill_in_order<false>(packet, tile, number, counter, time);
}

template <bool big_endian>
void TileSynthesizer::fill_in_order(std::span<std::byte> packet, std::uint32_t tile, std::uint64_t number,
                                    std::uint64_t counter, Ticks time) const {
    Random random = Random{settings_.seed}.branch(tile).branch(number);
    if (settings_.mode == Mode::list) {
        for (std::size_t event = 0; event < events_per_packet; ++event) {
            write_event<big_endian>(&packet[event * event_bytes], tile, counter * events_per_packet + event,
                                    time + event * nanoseconds_per_event, random);
        }
        return;
    }
    const auto body = packet.subspan(settings_.mode == Mode::list_wave ? event_bytes : waveform_header_bytes);
    std::array<std::uint16_t, most_samples> room;
    const auto samples = std::span{room}.first(body.size() / 2);
    draw_noise(samples, random);
    if (settings_.mode == Mode::list_wave) {
        const std::uint32_t energy = write_event<big_endian>(packet.data(), tile, counter, time, random);
        add_pulse(samples.subspan(samples_before_trigger), energy);
    } else {
        const std::uint64_t channel = tile * channels_per_tile + number % channels_per_tile;
        const std::uint64_t header = ordered<big_endian>(counter, 2) | ordered<big_endian>(channel, 2) << 16U |
                                     (number / channels_per_tile % 256) << 32U;
        std::memcpy(packet.data(), &header, sizeof header);
        for (std::size_t pulse = 0; pulse < pulses_per_waveform; ++pulse) {
            const std::uint64_t bits = random.next();
            add_pulse(samples.subspan((bits >> 32U) % (samples.size() - pulse_samples)),
                      spectrum_.energy_at(static_cast<std::uint32_t>(bits)));
        }
    }
    if constexpr (big_endian) {
        std::ranges::transform(samples, samples.begin(), [](auto sample) { return __builtin_bswap16(sample); });
    }
    std::memcpy(body.data(), samples.data(), body.size());
}

template <bool big_endian>
[[gnu::always_inline]] inline std::uint32_t TileSynthesizer::write_event(std::byte* to, std::uint32_t tile,
                                                                         std::uint64_t id, Ticks time,
                                                                         Random& random) const {
    constexpr std::uint64_t multiplicity = 1;
    const std::uint64_t bits = random.next();
    const std::uint32_t energy = spectrum_.energy_at(static_cast<std::uint32_t>(bits));
    // The whole part of this picks the channel, and its fraction the class.
    const std::uint64_t place = (bits >> 32U) * channels_per_tile;
    const std::uint64_t channel = tile * channels_per_tile + (place >> 32U);
    const std::uint64_t category = (place & 0xFFFF'FFFF) * settings_.classes >> 32U;
    const std::uint64_t first =
        ordered<big_endian>(id, 2) | ordered<big_endian>(channel, 2) << 16U | ordered<big_endian>(energy, 3) << 32U;
    const std::uint64_t second = category | multiplicity << 8U | ordered<big_endian>(time, 6) << 16U;
    std::memcpy(to, &first, sizeof first);
    std::memcpy(to + sizeof first, &second, sizeof second);
    return energy;
}

void TileSynthesizer::draw_noise(std::span<std::uint16_t> samples, Random& random) const {
    std::copy_n(&noise_[random.next() % noise_starts], samples.size(), samples.begin());
}

void TileSynthesizer::add_pulse(std::span<std::uint16_t> samples, std::uint32_t energy) const {
    const std::uint32_t height = energy >> energy_to_height_shift;
    for (std::size_t sample = 0; sample < pulse_samples; ++sample) {
        samples[sample] += static_cast<std::uint16_t>(pulse_[sample] * height >> 15U);
    }
}

}  // namespace daqling::tristan
