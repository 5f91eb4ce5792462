#include "modules/tpg/channel_tally.hpp"

#include <algorithm>

namespace daqling {

void ChannelTally::measure_noise(wib::Frame frame, const HitFinder& finder) {
    // Often at first, for the sake of short files. In the end it is one packet in 2048, which costs under 1%.
    next_look_ = totals_.samples + std::min<std::uint64_t>(totals_.samples / 2, 2048 * layout_.samples);
    for (std::size_t channel = 0; channel < layout_.channels; ++channel) {
        const BlockFinder& block = finder.block_of(channel);
        const std::int64_t pedestal = block.state().pedestal[channel % block_channels];
        std::int64_t sum = 0;
        for (std::size_t sample = 0; sample < layout_.samples; ++sample) {
            const std::int64_t y = layout_.adc(frame, sample, channel) - pedestal;
            sum += y * y;
        }
        Channel& own = totals_.channels[channel];
        Squares& squares = block.was_active(channel % block_channels) ? own.busy : own.quiet;
        squares.sum += static_cast<double>(sum);
        squares.count += static_cast<double>(layout_.samples);
    }
}

const ChannelTally::Totals& ChannelTally::totals(const HitFinder& finder) {
    for (std::size_t channel = 0; channel < layout_.channels; ++channel) {
        const BlockFinder& block = finder.block_of(channel);
        totals_.channels[channel].hits = block.hit_count(channel % block_channels);
        totals_.channels[channel].pedestal = block.state().pedestal[channel % block_channels];
    }
    return totals_;
}

}  // namespace daqling
