#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "daqling_core/record/payloads.hpp"
#include "modules/hit_finder/hit_settings.hpp"
#include "modules/wib_frames/layout.hpp"

namespace daqling {

/// The definition of `HitFinder`, a sample at a time and with no thought for speed. It shares no code with it, so
/// that tests and benchmarks can hold one against the other.
class ReferenceHitFinder {
public:
    ReferenceHitFinder(const HitSettings& settings, const wib::Layout& layout,
                       std::span<const ChannelSettings> channels, SourceId source)
        : settings_{settings}, layout_{layout}, source_{source} {
        for (const auto& channel : channels) {
            channels_.push_back({channel, settings.pedestal_start});
        }
    }

    void process(wib::Frame frame, Ticks timestamp, std::vector<Hit>& hits, const std::byte* /*next*/ = nullptr) {
        first_time_ = first_time_.value_or(timestamp);
        is_frozen_ = is_frozen_ || (timestamp >= *first_time_ && timestamp - *first_time_ >= settings_.freeze_after);
        for (std::size_t index = 0; index < channels_.size(); ++index) {
            Channel& channel = channels_[index];
            for (std::size_t sample = 0; sample < layout_.samples; ++sample) {
                channel.samples.push_back(
                    {layout_.adc(frame, sample, index), timestamp + sample * wib::ticks_per_sample, is_frozen_});
            }
            if (channel.pedestal || channel.samples.size() >= samples_for_median) {
                take_samples(channel, hits);
            }
        }
    }

    void interrupt(std::vector<Hit>& hits) {
        for (auto& channel : channels_) {
            take_samples(channel, hits);
            channel.sum = 0;
            close(channel.hit, Hit::cut_short, hits);
        }
    }

private:
    struct Sample {
        int x;
        Ticks time;
        bool is_frozen;
    };

    struct Channel {
        ChannelSettings settings;
        std::optional<int> pedestal;
        int accumulator = 0;
        int sum = 0;
        Hit hit;
        std::vector<Sample> samples;  ///< That have yet to be taken.
    };

    static int sign(int value) { return std::clamp(value, -1, 1); }
    static int tenth(int value) { return (value * 3276 + 16384) >> 15; }

    static int median(std::vector<Sample> samples) {
        samples.resize(std::min(samples.size(), samples_for_median));
        std::ranges::sort(samples, {}, &Sample::x);
        return samples.at(samples.size() / 2 - 1).x;
    }

    void take_samples(Channel& channel, std::vector<Hit>& hits) const {
        if (channel.samples.empty()) {
            return;
        }
        int pedestal = channel.pedestal ? *channel.pedestal : median(channel.samples);
        for (const auto& [x, time, is_frozen] : channel.samples) {
            channel.accumulator += is_frozen ? 0 : sign(x - pedestal);
            if (std::abs(channel.accumulator) > settings_.accumulator_limit) {
                pedestal += sign(channel.accumulator);
                channel.accumulator = 0;
            }
            follow(channel.hit, filter(channel, x - pedestal), channel.settings, time, hits);
        }
        channel.pedestal = pedestal;
        channel.samples.clear();
    }

    int filter(Channel& channel, int y) const {
        if (settings_.filter == HitFilter::none) {
            return y;
        }
        const int input = settings_.filter == HitFilter::abs_running_sum ? std::abs(y) : y;
        const auto remembered = static_cast<std::int16_t>(tenth(channel.sum) * channel.settings.memory);
        const auto added = static_cast<std::int16_t>(tenth(input) * channel.settings.scale);
        channel.sum = std::clamp(remembered + added, -32768, 32767);
        return channel.sum;
    }

    void follow(Hit& hit, int y, const ChannelSettings& channel, Ticks time, std::vector<Hit>& hits) const {
        if (y <= channel.threshold) {
            close(hit, 0, hits);
            return;
        }
        if (hit.samples_over == 0) {
            hit = {.time_start = time, .source = source_, .channel = channel.number};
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
    wib::Layout layout_;
    SourceId source_;
    std::optional<Ticks> first_time_;
    bool is_frozen_ = false;
    std::vector<Channel> channels_;
};

}  // namespace daqling
