#pragma once

#include <array>
#include <vector>

#include "daqling_core/record/payloads.hpp"
#include "modules/tpg/frame_filter.hpp"

namespace daqling {

/// Finds the hits of one source, frame by frame.
class HitFinder {
public:
    /// The most that one call can find: every other sample of each channel, and one that was open.
    static constexpr std::size_t max_hits_per_frame = wibeth::channels * (wibeth::samples / 2 + 1);

    HitFinder(const HitSettings& settings, SourceId source) : settings_{settings}, source_{source} {}

    /// Appends the hits that end in this frame, which must follow the last one or an `interrupt`.
    void process(wibeth::Frame frame, Ticks timestamp, std::vector<Hit>& hits);
    /// For a hole in the data, or their end: appends the open hits, cut short.
    void interrupt(std::vector<Hit>& hits);
    /// When the earliest open hit began; `end_of_time` if there is none.
    [[nodiscard]] Ticks earliest_open() const;

private:
    void start_pedestals(wibeth::Frame frame);
    void follow(std::uint32_t channel, const FilteredFrame& filtered, Ticks timestamp, std::vector<Hit>& hits);

    FilterState state_;
    HitSettings settings_;
    SourceId source_;
    bool started_ = false;
    std::uint64_t open_channels_ = 0;
    std::array<Hit, wibeth::channels> open_{};
};

}  // namespace daqling
