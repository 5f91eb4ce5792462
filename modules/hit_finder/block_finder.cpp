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

constexpr bool has_many(std::uint64_t channels) {
    for (int count = 0; count < most_followed_alone; ++count) {
        channels &= channels - 1;
    }
    return channels != 0;
}

/// The run of a channel that ends at a sample.
struct BlockRun {
    BlockRun(const BlockRuns& runs, const BlockValues& filtered, std::uint32_t place)
        : sample{place / static_cast<std::uint32_t>(block_channels)},
          channel{place % static_cast<std::uint32_t>(block_channels)} {
        const BlockRuns::Row& row = runs.rows[sample];
        length = static_cast<std::uint8_t>(row.lengths[channel]);
        to_peak = static_cast<std::uint16_t>(row.lengths[channel] >> 8);
        peak = static_cast<std::uint16_t>(row.peak[channel]);
        sum = static_cast<std::uint16_t>(row.sum[channel]);
        if (peak * length > 0xFFFF) {
            sum = 0;
            for (const ChannelRow& values : std::span{filtered}.subspan(start(), length)) {
                sum += static_cast<std::uint32_t>(values[channel]);
            }
        }
    }

    [[nodiscard]] std::uint32_t start() const { return sample + 1 - length; }

    void add_to(Hit& hit) const {
        if (peak > hit.adc_peak) {
            hit.adc_peak = peak;
            hit.samples_to_peak = hit.samples_over + to_peak;
        }
        hit.samples_over += length;
        hit.adc_integral += sum;
    }

    std::uint32_t sample;
    std::uint32_t channel;
    std::uint16_t length;
    std::uint16_t to_peak;
    std::uint16_t peak;
    std::uint32_t sum;
};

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
    if (has_many(active_)) {
        alone = 0;
        for_each_bit(open_channels_, [&](std::uint32_t channel) {
            alone |= open_[channel].samples_over + block.samples >= longest_hit ? bit_of(channel) : 0;
        });
        follow_all(active_ & ~alone, pass);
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
    sum_up_runs(pass.filtered, pass.samples, state_.threshold, channels, runs);
    for_each_bit(open_channels_ & channels & ~runs.over_at_first,
                 [&](std::uint32_t channel) { close(channel, 0, pass.hits); });
    for (const std::uint32_t place : std::span{runs.ends}.first(runs.count)) {
        const BlockRun run{runs, pass.filtered, place};
        const std::uint32_t channel = run.channel;
        const Ticks time = pass.timestamp + run.start() * wib::ticks_per_sample;
        const bool goes_on = run.sample + 1 == pass.samples;
        // An open hit is always this channel's first run, as one that stays open is its last.
        if ((open_channels_ & bit_of(channel)) != 0) {
            run.add_to(open_[channel]);
            if (!goes_on) {
                close(channel, 0, pass.hits);
            }
        } else if (goes_on) {
            run.add_to(begin_hit(open_[channel] = {}, channel, time));
            open_channels_ |= bit_of(channel);
        } else {
            run.add_to(begin_hit(pass.hits.emplace_back(), channel, time));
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
