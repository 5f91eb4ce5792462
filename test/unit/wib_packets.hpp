#pragma once

#include <tuple>

#include "modules/wib_frames/layout.hpp"
#include "test/unit/fixtures.hpp"

namespace daqling::test {

using FrameBytes = std::vector<std::byte>;

/// `adc` is called with a sample and a channel.
template <typename Adc>
FrameBytes make_frame(const wib::Layout& layout, Adc adc) {
    FrameBytes frame(layout.bytes, std::byte{0xFF});  // So are the spare bits of unpacked values.
    for (std::size_t sample = 0; sample < layout.samples; ++sample) {
        for (std::size_t channel = 0; channel < layout.channels; ++channel) {
            layout.set_adc(frame, sample, channel, static_cast<std::uint32_t>(adc(sample, channel)));
        }
    }
    return frame;
}

inline std::vector<Hit> in_order(std::vector<Hit> hits) {
    std::ranges::sort(hits, {}, [](const Hit& hit) { return std::tuple{hit.time_start, hit.source, hit.channel}; });
    return hits;
}

}  // namespace daqling::test
