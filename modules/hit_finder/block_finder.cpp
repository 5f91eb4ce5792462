#include "modules/hit_finder/block_finder.hpp"

#include <algorithm>
#include <bit>

#include "modules/wib_frames/layout.hpp"

namespace daqling {
namespace {

/// With more channels than this to follow, it is quicker to sum up the runs of all.
constexpr int most_followed_alone = 6;

constexpr std::uint64_t bit_of(std::uint32_t channel) { return std::uint64_t{1} << channel; }

template <typename Visit>
void for_each_bit(std::uint64_t bits, Visit visit) {
    for (; bits != 0; bits &= bits - 1) {
        visit(static_cast<std::uint32_t>(std::countr_zero(bits)));
    }
}

/// Without a branch or a library call, on a CPU that may lack the instruction.
constexpr int count_bits(std::uint64_t bits) {
    bits -= bits >> 1U & 0x5555555555555555;
    bits = (bits & 0x3333333333333333) + (bits >> 2U & 0x3333333333333333);
    return static_cast<int>(((bits + (bits >> 4U)) & 0x0F0F0F0F0F0F0F0F) * 0x0101010101010101 >> 56U);
}

/// Where runs end, as 64 times the sample plus the channel.
class RunEnds {
public:
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): only the places that are written are read.
    RunEnds(const BlockRuns& runs, std::uint32_t samples, std::uint64_t channels) {
        for (std::uint32_t sample = 0; sample < samples; ++sample) {
            std::uint64_t ends = runs.over[sample] & ~runs.over[sample + 1] & channels;
            // Four at a time, whether or not there are so many: a wrong guess at the count would cost more.
            std::uint16_t* place = &places_[count_];
            count_ += static_cast<std::size_t>(count_bits(ends));
            do {
#pragma GCC unroll 4
                for (int turn = 0; turn < 4; ++turn, ends &= ends - 1) {
                    *place++ =
                        static_cast<std::uint16_t>(sample * block_channels + std::countr_zero(ends | bit_of(63)));
                }
            } while (ends != 0);
        }
    }

    [[nodiscard]] std::span<const std::uint16_t> places() const { return {places_.data(), count_}; }

private:
    std::array<std::uint16_t, block_channels * most_block_samples / 2 + 4> places_;
    std::size_t count_ = 0;
};

/// Adds to a hit the run that ends at this place.
void add_run(Hit& hit, const BlockRuns& runs, std::uint32_t sample, std::uint32_t channel) {
    const auto at = [&](const BlockValues& values) { return static_cast<std::uint16_t>(values[sample][channel]); };
    if (at(runs.peak) > hit.adc_peak) {
        hit.adc_peak = at(runs.peak);
        hit.samples_to_peak = static_cast<std::uint16_t>(hit.samples_over + at(runs.to_peak));
    }
    hit.samples_over += at(runs.length);
    // The low bytes of 64 samples add up to less than 2^16.
    const std::uint32_t high = 256U * at(runs.high_bytes);
    hit.adc_integral += high + static_cast<std::uint16_t>(at(runs.sum) - high);
}

}  // namespace

BlockFinder::BlockFinder(const HitSettings& settings, std::span<const ChannelSettings, block_channels> channels,
                         SourceId source)
    : state_{.filter = settings.filter, .accumulator_limit = settings.accumulator_limit}, source_{source} {
    for (std::size_t index = 0; index < block_channels; ++index) {
        numbers_[index] = channels[index].number;
        state_.threshold[index] = channels[index].threshold;
        state_.memory[index] = channels[index].memory;
        state_.scale[index] = channels[index].scale;
    }
    state_.pedestal.fill(settings.pedestal_start.value_or(0));
}

void BlockFinder::process(const Block& block, Ticks timestamp, std::vector<Hit>& hits) {
    alignas(BlockState) BlockValues filtered;
    active_ = filter_block(block, state_, filtered) | open_channels_;
    if (active_ == 0) {
        return;
    }
    const Pass pass{filtered, static_cast<std::uint32_t>(block.samples), timestamp, hits};
    std::uint64_t alone = active_;
    if (count_bits(active_) > most_followed_alone) {
        alone = 0;
        for_each_bit(open_channels_, [&](std::uint32_t channel) {
            alone |= open_[channel].samples_over + block.samples >= longest_hit ? bit_of(channel) : 0;
        });
        follow_all(~alone, pass);
    }
    for_each_bit(alone, [&](std::uint32_t channel) { follow_one(channel, pass); });
}

void BlockFinder::follow_one(std::uint32_t channel, const Pass& pass) {
    const std::int16_t threshold = state_.threshold[channel];
    std::uint64_t over = 0;
#pragma GCC unroll 4
    for (std::uint32_t sample = pass.samples; sample-- > 0;) {
        over = 2 * over + (pass.filtered[sample][channel] > threshold ? 1 : 0);
    }
    Hit& hit = open_[channel];
    bool open = (open_channels_ & bit_of(channel)) != 0;
    for (std::uint32_t sample = 0; sample < pass.samples && (open || over >> sample != 0);) {
        if (!open) {
            sample += static_cast<std::uint32_t>(std::countr_zero(over >> sample));
            begin_hit(hit = {}, channel, pass.timestamp + sample * wib::ticks_per_sample);
        }
        const auto length = std::min(std::countr_one(over >> sample), longest_hit - hit.samples_over);
        for (const auto end = sample + static_cast<std::uint32_t>(length); sample < end; ++sample) {
            const auto y = static_cast<std::uint16_t>(pass.filtered[sample][channel]);
            hit.samples_to_peak = y > hit.adc_peak ? hit.samples_over : hit.samples_to_peak;
            hit.adc_peak = std::max(hit.adc_peak, y);
            hit.adc_integral += y;
            ++hit.samples_over;
        }
        const bool is_longest = hit.samples_over == longest_hit;
        open = sample == pass.samples && !is_longest;
        if (open) {
            open_channels_ |= bit_of(channel);
        } else {
            close(channel, is_longest ? Hit::cut_short : 0, pass.hits);
        }
    }
}

void BlockFinder::follow_all(std::uint64_t channels, const Pass& pass) {
    BlockRuns runs;
    sum_up_runs(pass.filtered, pass.samples, state_.threshold, runs);
    for_each_bit(open_channels_ & channels & ~runs.over[0],
                 [&](std::uint32_t channel) { close(channel, 0, pass.hits); });
    const RunEnds ends{runs, pass.samples, channels};
    for (const std::uint32_t place : ends.places()) {
        const std::uint32_t sample = place / block_channels;
        const std::uint32_t channel = place % block_channels;
        const auto start = sample + 1 - static_cast<std::uint32_t>(runs.length[sample][channel]);
        const Ticks time = pass.timestamp + start * wib::ticks_per_sample;
        const bool goes_on = sample + 1 == pass.samples;
        // An open hit is always this channel's first run, as one that stays open is its last.
        if ((open_channels_ & bit_of(channel)) != 0) {
            add_run(open_[channel], runs, sample, channel);
            if (!goes_on) {
                close(channel, 0, pass.hits);
            }
        } else if (goes_on) {
            add_run(begin_hit(open_[channel] = {}, channel, time), runs, sample, channel);
            open_channels_ |= bit_of(channel);
        } else {
            add_run(begin_hit(pass.hits.emplace_back(), channel, time), runs, sample, channel);
            ++hit_counts_[channel];
        }
    }
}

Hit& BlockFinder::begin_hit(Hit& hit, std::uint32_t channel, Ticks time) const {
    hit.time_start = time;
    hit.source = source_;
    hit.channel = numbers_[channel];
    return hit;
}

void BlockFinder::close(std::uint32_t channel, std::uint16_t flags, std::vector<Hit>& hits) {
    hits.emplace_back(open_[channel]).flags = flags;
    open_channels_ &= ~bit_of(channel);
    ++hit_counts_[channel];
}

void BlockFinder::interrupt(std::vector<Hit>& hits) {
    for_each_bit(open_channels_, [&](std::uint32_t channel) { close(channel, Hit::cut_short, hits); });
    state_.sum.fill(0);
}

Ticks BlockFinder::earliest_open() const {
    Ticks earliest = end_of_time;
    for_each_bit(open_channels_,
                 [&](std::uint32_t channel) { earliest = std::min(earliest, open_[channel].time_start); });
    return earliest;
}

}  // namespace daqling
