#include "modules/wib_frames/synthesizer.hpp"

#include <emmintrin.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

namespace daqling::wib {
namespace {

constexpr std::size_t pool_frames = 32;
constexpr double samples_per_second = clock_hz / ticks_per_sample;
constexpr std::int64_t longest_track = 200;
/// In 256ths of the height, from the peak outward.
constexpr std::array<std::uint32_t, 8> pulse_shape{256, 236, 186, 125, 71, 35, 14, 5};
constexpr std::int64_t pulse_reach = pulse_shape.size() - 1;

constexpr std::uint64_t scramble(std::uint64_t value) {
    value = (value ^ (value >> 32U)) * 0x9E3779B97F4A7C15;
    return (value ^ (value >> 29U)) * 0xBF58476D1CE4E5B9 >> 32U;
}

/// Spares the memory from reading each line before it is written. The ends, which share lines with headers, are cached.
void copy_past_cache(MutableFrame into, const std::byte* from) {
    constexpr std::size_t line = 64;
    const std::size_t head = 2 * line - reinterpret_cast<std::uintptr_t>(into.data()) % line;
    const std::size_t tail = head + (into.size() - head) / line * line;
    std::memcpy(into.data(), from, head);
#pragma GCC unroll 4
    for (std::size_t at = head; at < tail; at += sizeof(__m128i)) {
        _mm_stream_si128(reinterpret_cast<__m128i*>(&into[at]),
                         _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + at)));
    }
    std::memcpy(into.data() + tail, from + tail, into.size() - tail);
}

}  // namespace

void add_pulse(const Layout& layout, MutableFrame frame, std::size_t channel, std::int64_t peak_sample,
               std::uint32_t height) {
    const auto last = std::min(peak_sample + pulse_reach, static_cast<std::int64_t>(layout.samples) - 1);
    for (auto sample = std::max<std::int64_t>(peak_sample - pulse_reach, 0); sample <= last; ++sample) {
        const auto row = static_cast<std::size_t>(sample);
        const auto rise = height * pulse_shape.at(static_cast<std::size_t>(std::abs(sample - peak_sample))) / 256;
        layout.set_adc(frame, row, channel,
                       std::min(adc_max, static_cast<std::uint32_t>(layout.adc(frame, row, channel)) + rise));
    }
}

Synthesizer::Synthesizer(const Settings& settings)
    : settings_{settings}, random_{settings.seed}, pool_(pool_frames * settings.layout.bytes) {
    const Layout& layout = settings.layout;
    for (std::size_t channel = 0; channel < layout.channels; ++channel) {
        const double pedestal = 850 + 100 * uniform();
        for (std::size_t sample = 0; sample < pool_frames * layout.samples; ++sample) {
            const double radius = std::sqrt(-2 * std::log(1 - uniform()));
            const double value = pedestal + settings.noise_rms * radius * std::cos(2 * std::numbers::pi * uniform());
            layout.set_adc(std::span{pool_}.subspan(sample / layout.samples * layout.bytes), sample % layout.samples,
                           channel, static_cast<std::uint32_t>(std::lround(std::clamp<double>(value, 0, adc_max))));
        }
    }
    next_track_sample_ =
        settings.tracks_per_second > 0 ? uniform() * samples_per_second / settings.tracks_per_second : HUGE_VAL;
}

double Synthesizer::uniform() { return static_cast<double>(random_() >> 11U) * 0x1p-53; }

void Synthesizer::fill(MutableFrame frame, std::size_t source, std::uint64_t number) {
    const std::size_t pick = scramble(number * max_sources + source) % pool_frames;
    const std::byte* noise = &pool_[pick * settings_.layout.bytes];
    if (settings_.streams) {
        copy_past_cache(frame.first(settings_.layout.bytes), noise);
    } else {
        std::memcpy(frame.data(), noise, settings_.layout.bytes);
    }
    const auto first_sample = static_cast<std::int64_t>(number * settings_.layout.samples);
    update_tracks(first_sample);
    for (const auto& track : tracks_) {
        draw(track, frame, source, first_sample);
    }
}

void Synthesizer::update_tracks(std::int64_t first_sample) {
    const auto all_channels = static_cast<double>(settings_.sources * settings_.layout.channels);
    const auto frame_samples = static_cast<std::int64_t>(settings_.layout.samples);
    while (next_track_sample_ < static_cast<double>(first_sample + frame_samples + pulse_reach)) {
        Track track{.first_sample = static_cast<std::int64_t>(next_track_sample_)};
        track.length = static_cast<std::int64_t>(longest_track * (0.2 + 0.8 * uniform()));
        track.width = static_cast<std::int64_t>(all_channels * (0.5 + 0.5 * uniform()));
        track.first_channel = static_cast<std::int64_t>((all_channels - static_cast<double>(track.width)) * uniform());
        track.rising = uniform() < 0.5;
        track.height = static_cast<std::uint32_t>(150 + 150 * uniform());
        tracks_.push_back(track);
        next_track_sample_ -= std::log(1 - uniform()) * samples_per_second / settings_.tracks_per_second;
    }
    while (!tracks_.empty() && tracks_.front().first_sample + longest_track + pulse_reach < first_sample) {
        tracks_.pop_front();
    }
}

void Synthesizer::draw(const Track& track, MutableFrame frame, std::size_t source, std::int64_t first_sample) const {
    const auto source_channels = static_cast<std::int64_t>(settings_.layout.channels);
    const auto offset = static_cast<std::int64_t>(source) * source_channels;
    const auto end = std::min(track.first_channel + track.width, offset + source_channels);
    for (auto channel = std::max(track.first_channel, offset); channel < end; ++channel) {
        const auto along = (channel - track.first_channel) * track.length / track.width;
        const auto peak = track.first_sample + (track.rising ? along : track.length - along);
        // The charge on a wire varies by a quarter either way.
        const auto share = 192 + scramble(static_cast<std::uint64_t>(track.first_sample * 4099 + channel)) % 128;
        add_pulse(settings_.layout, frame, static_cast<std::size_t>(channel - offset), peak - first_sample,
                  static_cast<std::uint32_t>(track.height * share / 256));
    }
}

}  // namespace daqling::wib
