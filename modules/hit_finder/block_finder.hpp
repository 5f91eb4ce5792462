#pragma once

#include <span>
#include <vector>

#include "daqling_core/record/payloads.hpp"
#include "modules/hit_finder/block_kernels.hpp"

namespace daqling {

/// Finds the hits of 64 channels.
class BlockFinder {
public:
    BlockFinder(const HitSettings& settings, std::span<const ChannelSettings, block_channels> channels,
                SourceId source);

    [[nodiscard]] BlockState& state() { return state_; }
    [[nodiscard]] const BlockState& state() const { return state_; }

    /// Appends the hits that end in this block, which must follow the last one or an `interrupt`.
    void process(const Block& block, Ticks timestamp, std::vector<Hit>& hits);
    /// Appends the open hits, cut short.
    void interrupt(std::vector<Hit>& hits);
    /// When the earliest open hit began; `end_of_time` if there is none.
    [[nodiscard]] Ticks earliest_open() const;

    [[nodiscard]] std::uint64_t hit_count(std::size_t channel) const { return hit_counts_[channel]; }
    /// Whether a hit had any part in the last block.
    [[nodiscard]] bool was_active(std::size_t channel) const { return (active_ >> channel & 1U) != 0; }

private:
    struct Pass {
        const BlockValues& filtered;
        std::uint32_t samples;
        Ticks timestamp;
        std::vector<Hit>& hits;
    };

    void follow_one(std::uint32_t channel, const Pass& pass);
    void follow_all(std::uint64_t channels, const Pass& pass);
    Hit& begin_hit(Hit& hit, std::uint32_t channel, Ticks time) const;
    void close(std::uint32_t channel, std::uint16_t flags, std::vector<Hit>& hits);

    BlockState state_;
    SourceId source_;
    std::uint64_t active_ = 0;
    std::uint64_t open_channels_ = 0;
    std::array<std::uint32_t, block_channels> numbers_{};
    std::array<std::uint64_t, block_channels> hit_counts_{};
    std::array<Hit, block_channels> open_{};
};

}  // namespace daqling
