#pragma once

#include <cstdint>
#include <deque>
#include <random>
#include <vector>

#include "modules/wib_frames/layout.hpp"

namespace daqling::wib {

/// Adds a bell-shaped pulse, 15 samples long. `peak_sample` may lie outside the frame.
void add_pulse(const Layout& layout, MutableFrame frame, std::size_t channel, std::int64_t peak_sample,
               std::uint32_t height);

/// Makes up what a plane of wires sees: noise on pedestals, and straight tracks across the channels of all sources.
///
/// A frame costs little more than a copy, because its noise is one of a pool that is made at the start.
class Synthesizer {
public:
    struct Settings {
        std::uint64_t seed = 1;
        std::size_t sources = 1;
        double noise_rms = 4;
        double tracks_per_second = 0;
        Layout layout = wibeth;
        /// Its packets go into more memory than a cache holds, so it writes past the cache.
        bool streams = false;
    };

    explicit Synthesizer(const Settings& settings);

    /// Fills in the values of a source's packet, and spoils its headers. `number` must not go back from one call to the
    /// next.
    void fill(MutableFrame frame, std::size_t source, std::uint64_t number);

private:
    struct Track {
        std::int64_t first_sample = 0;
        std::int64_t length = 0;  ///< In samples.
        std::int64_t first_channel = 0;
        std::int64_t width = 0;  ///< In channels.
        bool rising = true;
        std::uint32_t height = 0;
    };

    /// In [0, 1). The standard's distributions differ between libraries, and a seed must mean one thing everywhere.
    double uniform();
    void update_tracks(std::int64_t first_sample);
    void draw(const Track& track, MutableFrame frame, std::size_t source, std::int64_t first_sample) const;

    Settings settings_;
    std::mt19937_64 random_;
    std::vector<std::byte> pool_;
    std::deque<Track> tracks_;
    double next_track_sample_ = 0;
};

}  // namespace daqling::wib
