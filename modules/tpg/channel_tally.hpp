#pragma once

#include <cmath>
#include <vector>

#include "modules/hit_finder/hit_finder.hpp"

namespace daqling {

/// What monitoring needs of a source's channels. Noise is taken from a few of its packets.
class ChannelTally {
public:
    /// Squares of samples less their pedestal.
    struct Squares {
        double sum = 0;
        double count = 0;

        Squares operator-(const Squares& other) const { return {sum - other.sum, count - other.count}; }
    };

    /// All that a channel has had since the run began.
    struct Channel {
        std::uint64_t hits = 0;
        std::int16_t pedestal = 0;
        Squares quiet;  ///< Of packets in which it had no hit.
        Squares busy;
    };

    struct Totals {
        std::uint64_t samples = 0;
        std::vector<Channel> channels;
    };

    explicit ChannelTally(const wib::Layout& layout)
        : layout_{layout}, totals_{0, std::vector<Channel>(layout.channels)} {}

    /// For each packet, once the finder has had it.
    void see(wib::Frame frame, const HitFinder& finder) {
        totals_.samples += layout_.samples;
        if (totals_.samples >= next_look_ && finder.has_pedestals()) {
            measure_noise(frame, finder);
        }
    }

    [[nodiscard]] const Totals& totals(const HitFinder& finder);

private:
    void measure_noise(wib::Frame frame, const HitFinder& finder);

    wib::Layout layout_;
    Totals totals_;
    std::uint64_t next_look_ = 0;
};

}  // namespace daqling
