#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "daqling_core/record/payloads.hpp"
#include "modules/tpg/hit_settings.hpp"
#include "modules/wibeth_frames/layout.hpp"

namespace daqling {

/// The definition of `HitFinder`, a sample at a time and with no thought for speed. It shares no code with it, so
/// that tests and benchmarks can hold one against the other.
class ReferenceHitFinder {
public:
    ReferenceHitFinder(const HitSettings& settings, SourceId source) : settings_{settings}, source_{source} {}

    void process(wibeth::Frame frame, Ticks timestamp, std::vector<Hit>& hits) {
        for (std::uint32_t index = 0; index < wibeth::channels; ++index) {
            std::array<int, wibeth::samples> values{};
            for (std::size_t sample = 0; sample < values.size(); ++sample) {
                values.at(sample) = wibeth::adc(frame, sample, index);
            }
            Channel& channel = channels_.at(index);
            if (!started_) {
                auto sorted = values;
                std::ranges::sort(sorted);
                channel.pedestal = settings_.pedestal_start.value_or(sorted[31]);
            }
            for (std::size_t sample = 0; sample < values.size(); ++sample) {
                const int y = filter(channel, subtract_pedestal(channel, values.at(sample)));
                follow(channel.hit, y, index, timestamp + sample * wibeth::ticks_per_sample, hits);
            }
        }
        started_ = true;
    }

    void interrupt(std::vector<Hit>& hits) {
        for (auto& channel : channels_) {
            channel.sum = 0;
            close(channel.hit, Hit::cut_short, hits);
        }
    }

private:
    struct Channel {
        int pedestal = 0;
        int accumulator = 0;
        int sum = 0;
        Hit hit;
    };

    static int sign(int value) { return std::clamp(value, -1, 1); }
    static int tenth(int value) { return (value * 3276 + 16384) >> 15; }

    int subtract_pedestal(Channel& channel, int x) const {
        channel.accumulator += sign(x - channel.pedestal);
        if (std::abs(channel.accumulator) > settings_.accumulator_limit) {
            channel.pedestal += sign(channel.accumulator);
            channel.accumulator = 0;
        }
        return x - channel.pedestal;
    }

    int filter(Channel& channel, int y) const {
        if (settings_.filter == HitFilter::none) {
            return y;
        }
        const int input = settings_.filter == HitFilter::abs_running_sum ? std::abs(y) : y;
        const auto remembered = static_cast<std::int16_t>(tenth(channel.sum) * settings_.memory);
        const auto added = static_cast<std::int16_t>(tenth(input) * settings_.scale);
        channel.sum = std::clamp(remembered + added, -32768, 32767);
        return channel.sum;
    }

    void follow(Hit& hit, int y, std::uint32_t channel, Ticks time, std::vector<Hit>& hits) const {
        if (y <= settings_.threshold) {
            close(hit, 0, hits);
            return;
        }
        if (hit.samples_over == 0) {
            hit = {.time_start = time, .source = source_, .channel = channel};
        }
        if (y > hit.adc_peak) {
            hit.adc_peak = static_cast<std::uint16_t>(y);
            hit.samples_to_peak = hit.samples_over;
        }
        hit.adc_integral += static_cast<std::uint32_t>(y);
        if (++hit.samples_over == longest_hit) {
            close(hit, Hit::cut_short, hits);
        }
    }

    static void close(Hit& hit, std::uint16_t flags, std::vector<Hit>& hits) {
        if (hit.samples_over > 0) {
            hit.flags = flags;
            hits.push_back(hit);
            hit = {};
        }
    }

    HitSettings settings_;
    SourceId source_;
    bool started_ = false;
    std::array<Channel, wibeth::channels> channels_{};
};

}  // namespace daqling
