#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "modules/hit_finder/hit_settings.hpp"

// The parts of hit finding that run on the CPU's widest vectors. Sets of a block's channels are the bits of a word.

namespace daqling {

inline constexpr std::size_t block_channels = 64;
inline constexpr std::size_t most_block_samples = 64;

/// A value for each channel.
using ChannelRow = std::array<std::int16_t, block_channels>;
/// A value for each sample and channel.
using BlockValues = std::array<ChannelRow, most_block_samples>;

/// 64 channels of a packet. The 8 bytes before its first row must be readable.
struct Block {
    const std::byte* first_row = nullptr;
    std::size_t row_stride = 0;
    std::size_t samples = 0;
    bool is_packed = true;
    /// Where to prefetch, 128 bytes for each sample. Any address is harmless.
    std::uintptr_t ahead = 0;
};

struct alignas(64) BlockState {
    ChannelRow pedestal{};
    ChannelRow accumulator{};
    ChannelRow sum{};
    ChannelRow threshold{};
    ChannelRow memory{};
    ChannelRow scale{};
    HitFilter filter = HitFilter::none;
    std::int16_t accumulator_limit = 0;
    bool is_frozen = false;
};

/// The runs of samples over threshold, as far as they lie within one block.
struct alignas(64) BlockRuns {
    static constexpr std::size_t spare_ends = 4;

    /// For each channel that is over threshold in this sample: its run so far.
    struct Row {
        ChannelRow lengths;  ///< Of all of it in the low byte, and up to its peak in the high byte.
        ChannelRow peak;
        ChannelRow sum;  ///< Modulo 2^16.
    };

    std::array<Row, most_block_samples> rows;
    /// The channels that are over threshold in the first sample.
    std::uint64_t over_at_first;
    /// The last sample of each run, in order, times 64 and plus its channel.
    std::array<std::uint16_t, block_channels * most_block_samples / 2 + spare_ends> ends;
    std::size_t count;
};

/// Unpacks, tracks and subtracts the pedestals, and filters. Returns the channels that go over their thresholds.
/// `filtered` must be aligned as `BlockState` is.
std::uint64_t filter_block(const Block& block, BlockState& state, BlockValues& filtered);

/// Of these `channels` only.
void sum_up_runs(const BlockValues& filtered, std::size_t samples, const ChannelRow& threshold, std::uint64_t channels,
                 BlockRuns& runs);

/// What these use on this CPU, such as "AVX2".
const char* hit_finder_instruction_set();

}  // namespace daqling
