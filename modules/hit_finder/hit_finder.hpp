#pragma once

#include <vector>

#include "modules/hit_finder/block_finder.hpp"
#include "modules/wib_frames/layout.hpp"

namespace daqling {

/// Finds the hits of one source, packet by packet.
class HitFinder {
public:
    /// `channels` has an entry for each channel of the layout.
    HitFinder(const HitSettings& settings, const wib::Layout& layout, std::span<const ChannelSettings> channels,
              SourceId source);

    /// Appends the hits that end in this packet, which must follow the last one or an `interrupt`. A source's first
    /// packets wait until there are enough samples for the median. `next` is where its next work is likely to lie.
    void process(wib::Frame frame, Ticks timestamp, std::vector<Hit>& hits, const std::byte* next = nullptr);
    /// For a hole in the data, or their end: appends the open hits, cut short.
    void interrupt(std::vector<Hit>& hits);
    /// The earliest start of a hit that is yet to come of the packets so far; `end_of_time` if none can.
    [[nodiscard]] Ticks earliest_open() const;

    [[nodiscard]] bool has_pedestals() const { return has_pedestals_; }
    /// Channel c is channel c % 64 of this.
    [[nodiscard]] const BlockFinder& block_of(std::size_t channel) const { return blocks_[channel / block_channels]; }

private:
    struct Waiting {
        std::vector<std::byte> frame;
        Ticks timestamp;
    };

    void start_at_medians(std::vector<Hit>& hits);
    void search(wib::Frame frame, Ticks timestamp, std::vector<Hit>& hits, const std::byte* next);

    wib::Layout layout_;
    std::vector<BlockFinder> blocks_;
    Ticks freeze_after_;
    std::optional<Ticks> first_time_;
    bool has_pedestals_;
    std::vector<Waiting> waiting_;
};

}  // namespace daqling
