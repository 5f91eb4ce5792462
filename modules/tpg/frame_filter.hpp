#pragma once

#include <array>
#include <cstdint>

#include "modules/tpg/hit_settings.hpp"
#include "modules/wibeth_frames/layout.hpp"

namespace daqling {

/// A value for each channel.
using ChannelRow = std::array<std::int16_t, wibeth::channels>;

/// What the filter carries from one frame of a source to the next.
struct alignas(64) FilterState {
    ChannelRow pedestal{};
    ChannelRow accumulator{};
    ChannelRow sum{};
};

struct alignas(64) FilteredFrame {
    std::array<ChannelRow, wibeth::samples> rows;
};

/// Unpacks a frame, tracks and subtracts the pedestals, and filters, in one pass on the CPU's widest vectors.
/// Returns a bit for each channel that goes over the threshold.
std::uint64_t filter_frame(const HitSettings& settings, wibeth::Frame frame, FilterState& state,
                           FilteredFrame& filtered);

/// The instruction set that `filter_frame` uses on this CPU, such as "AVX2".
const char* filter_instruction_set();

}  // namespace daqling
