#include "modules/tpg/hit_finder.hpp"

#include <algorithm>
#include <bit>

namespace daqling {
namespace {

template <typename Visit>
void for_each_bit(std::uint64_t bits, Visit visit) {
    for (; bits != 0; bits &= bits - 1) {
        visit(static_cast<std::uint32_t>(std::countr_zero(bits)));
    }
}

}  // namespace

void HitFinder::process(wibeth::Frame frame, Ticks timestamp, std::vector<Hit>& hits) {
    if (!started_) {
        start_pedestals(frame);
    }
    FilteredFrame filtered;
    const std::uint64_t crossed = filter_frame(settings_, frame, state_, filtered);
    for_each_bit(crossed | open_channels_, [&](std::uint32_t channel) { follow(channel, filtered, timestamp, hits); });
}

void HitFinder::follow(std::uint32_t channel, const FilteredFrame& filtered, Ticks timestamp, std::vector<Hit>& hits) {
    std::uint64_t over = 0;
#pragma GCC unroll 64
    for (std::size_t sample = 0; sample < wibeth::samples; ++sample) {
        over |= static_cast<std::uint64_t>(filtered.rows[sample][channel] > settings_.threshold) << sample;
    }
    const std::uint64_t bit = std::uint64_t{1} << channel;
    bool open = (open_channels_ & bit) != 0;
    Hit hit = open ? open_[channel] : Hit{};
    for (std::uint32_t sample = 0; sample < wibeth::samples && (open || over >> sample != 0);) {
        if (!open) {
            sample += static_cast<std::uint32_t>(std::countr_zero(over >> sample));
            hit = {.time_start = timestamp + sample * wibeth::ticks_per_sample, .source = source_, .channel = channel};
        }
        const auto length = std::min(std::countr_one(over >> sample), longest_hit - hit.samples_over);
        for (const auto end = sample + static_cast<std::uint32_t>(length); sample < end; ++sample) {
            const auto y = static_cast<std::uint16_t>(filtered.rows[sample][channel]);
            hit.samples_to_peak = y > hit.adc_peak ? hit.samples_over : hit.samples_to_peak;
            hit.adc_peak = std::max(hit.adc_peak, y);
            hit.adc_integral += y;
            ++hit.samples_over;
        }
        hit.flags = hit.samples_over == longest_hit ? Hit::cut_short : 0;
        open = sample == wibeth::samples && hit.flags == 0;
        if (open) {
            open_[channel] = hit;
        } else {
            hits.push_back(hit);
        }
    }
    open_channels_ = open ? open_channels_ | bit : open_channels_ & ~bit;
}

void HitFinder::interrupt(std::vector<Hit>& hits) {
    for_each_bit(open_channels_,
                 [&](std::uint32_t channel) { hits.emplace_back(open_[channel]).flags = Hit::cut_short; });
    open_channels_ = 0;
    state_.sum.fill(0);
}

Ticks HitFinder::earliest_open() const {
    Ticks earliest = end_of_time;
    for_each_bit(open_channels_,
                 [&](std::uint32_t channel) { earliest = std::min(earliest, open_[channel].time_start); });
    return earliest;
}

void HitFinder::start_pedestals(wibeth::Frame frame) {
    started_ = true;
    for (std::size_t channel = 0; channel < wibeth::channels; ++channel) {
        std::array<std::int16_t, wibeth::samples> values{};
        for (std::size_t sample = 0; sample < values.size(); ++sample) {
            values[sample] = wibeth::adc(frame, sample, channel);
        }
        auto* const median = &values[values.size() / 2 - 1];
        std::ranges::nth_element(values, median);
        state_.pedestal[channel] = settings_.pedestal_start.value_or(*median);
    }
}

}  // namespace daqling
