#include "modules/hit_finder/block_kernels.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <span>

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "modules/hit_finder/block_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "modules/hit_finder/unpacker-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace daqling::HWY_NAMESPACE {
namespace {

/// Each pedestal is one long chain of dependent steps, so two vectors go side by side. More would not fit the
/// registers.
constexpr std::size_t abreast = 2;
/// The first is too small for this packet, the next, and what is made of them.
constexpr int to_second_cache = 2;

/// The product over 2^15, rounded.
HWY_INLINE Vector times_fraction(Vector value, Vector fraction) {
#if HWY_TARGET == HWY_SCALAR
    return hn::Set(Tag{}, static_cast<std::int16_t>((hn::GetLane(value) * hn::GetLane(fraction) + 16384) >> 15));
#else
    return hn::MulFixedPoint15(value, fraction);
#endif
}

HWY_INLINE Vector tenth(Vector value) { return times_fraction(value, hn::Set(Tag{}, 3276)); }

HWY_INLINE std::uint64_t bits_of(hn::Mask<Tag> mask) {
    std::array<std::uint8_t, 8> bytes{};
    hn::StoreMaskBits(Tag{}, mask, bytes.data());
    hwy::UnsignedFromSize<(lanes + 7) / 8> bits = 0;  // A load that is wider than the store would wait for it.
    std::memcpy(&bits, bytes.data(), sizeof bits);
    return bits;
}

/// Says how each sample moves a pedestal: `take` gets the sample less the pedestal, and gives -1, 0 or 1.
template <bool has_low_limit>
class Tracker {
public:
    explicit Tracker(const BlockState& state)
        : most_{hn::Set(Tag{}, state.is_frozen ? 0 : 1)},
          beyond_limit_{hn::Set(Tag{}, static_cast<std::int16_t>(state.accumulator_limit + 1))},
          fraction_{hn::Set(Tag{}, static_cast<std::int16_t>(16384 / (state.accumulator_limit + 1) + 1))} {}

    HWY_INLINE Vector take(Vector difference, Vector& accumulator) const {
#if HWY_TARGET == HWY_AVX2
        const Vector sign{_mm256_sign_epi16(most_.raw, difference.raw)};
#else
        const Vector sign = hn::Min(hn::Max(difference, hn::Neg(most_)), most_);
#endif
        accumulator = hn::Add(accumulator, sign);
        // Rounding tells the limit from one more, in half the time that a comparison and its mask take.
        const Vector step = has_low_limit ? times_fraction(accumulator, fraction_)
                                          : hn::IfThenElseZero(hn::Eq(hn::Abs(accumulator), beyond_limit_), sign);
#if HWY_TARGET == HWY_AVX2
        accumulator = hn::Sub(accumulator, Vector{_mm256_sign_epi16(beyond_limit_.raw, step.raw)});
#else
        accumulator = hn::Sub(accumulator, hn::Mul(beyond_limit_, step));
#endif
        return step;
    }

private:
    Vector most_;
    Vector beyond_limit_;
    Vector fraction_;
};

/// Up to here, the limit times that fraction is below a half.
constexpr std::int16_t highest_low_limit = 126;

/// The channels of one vector, in registers.
template <HitFilter filter>
class Lanes {
public:
    HWY_INLINE Lanes(BlockState& state, std::size_t channel)
        : state_{state},
          channel_{channel},
          pedestal_{hn::Load(Tag{}, &state.pedestal[channel])},
          accumulator_{hn::Load(Tag{}, &state.accumulator[channel])},
          sum_{hn::Load(Tag{}, &state.sum[channel])},
          highest_{hn::Zero(Tag{})} {}

    template <typename AnyTracker>
    HWY_INLINE Vector take(Vector x, const AnyTracker& tracker) {
        const Vector difference = hn::Sub(x, pedestal_);
        const Vector step = tracker.take(difference, accumulator_);
        pedestal_ = hn::Add(pedestal_, step);
        Vector y = hn::Sub(difference, step);
        if constexpr (filter != HitFilter::none) {
            const Vector input = filter == HitFilter::abs_running_sum ? hn::Abs(y) : y;
            y = sum_ = hn::SaturatedAdd(hn::Mul(tenth(sum_), hn::Load(Tag{}, &state_.memory[channel_])),
                                        hn::Mul(tenth(input), hn::Load(Tag{}, &state_.scale[channel_])));
        }
        highest_ = hn::Max(highest_, y);
        return y;
    }

    /// Returns the channels that went over their thresholds.
    [[nodiscard]] HWY_INLINE std::uint64_t store() const {
        hn::Store(pedestal_, Tag{}, &state_.pedestal[channel_]);
        hn::Store(accumulator_, Tag{}, &state_.accumulator[channel_]);
        hn::Store(sum_, Tag{}, &state_.sum[channel_]);
        return bits_of(hn::Gt(highest_, hn::Load(Tag{}, &state_.threshold[channel_]))) << channel_;
    }

private:
    BlockState& state_;
    std::size_t channel_;
    Vector pedestal_;
    Vector accumulator_;
    Vector sum_;
    Vector highest_;
};

template <HitFilter filter, typename Reader, bool has_low_limit>
HWY_NOINLINE HWY_FLATTEN std::uint64_t filter_with(const Block block, BlockState& state, BlockValues& filtered) {
    static const Reader shared_reader;
    const Reader reader = shared_reader;
    const Tracker<has_low_limit> tracker{state};
    // Where a load goes past the end of a row, the last row is read from a copy.
    constexpr bool copies = Reader::bytes_beyond > 0;
    constexpr std::size_t row_bytes = block_channels * wib::adc_bits / 8;
    std::array<std::byte, row_bytes + 2 * Reader::bytes_beyond> padded{};
    const std::size_t in_place = block.samples - (copies ? 1 : 0);
    if constexpr (copies) {
        std::memcpy(&padded[Reader::bytes_beyond], block.first_row + in_place * block.row_stride, row_bytes);
    }

    std::uint64_t crossed = 0;
    std::uintptr_t ahead = block.ahead;
    for (std::size_t first = 0; first < block_channels; first += abreast * lanes) {
        Lanes<filter> left{state, first};
        Lanes<filter> right{state, first + lanes};
        const auto take_row = [&](const std::byte* row, ChannelRow& into) HWY_ATTR {
            constexpr std::size_t share = abreast * lanes * sizeof(std::int16_t);
            __builtin_prefetch(std::bit_cast<const char*>(ahead), 0, to_second_cache);
            if constexpr (share > 64) {
                __builtin_prefetch(std::bit_cast<const char*>(ahead + 64), 0, to_second_cache);
            }
            ahead += share;
            hn::Store(left.take(reader.unpack(row, first), tracker), Tag{}, &into[first]);
            hn::Store(right.take(reader.unpack(row, first + lanes), tracker), Tag{}, &into[first + lanes]);
        };
        for (std::size_t sample = 0; sample < in_place; ++sample) {
            take_row(block.first_row + sample * block.row_stride, filtered[sample]);
        }
        if constexpr (copies) {
            take_row(&padded[Reader::bytes_beyond], filtered[in_place]);
        }
        crossed |= left.store() | right.store();
    }
    return crossed;
}

template <HitFilter filter, typename Reader>
std::uint64_t filter_by_limit(const Block& block, BlockState& state, BlockValues& filtered) {
    return state.accumulator_limit <= highest_low_limit ? filter_with<filter, Reader, true>(block, state, filtered)
                                                        : filter_with<filter, Reader, false>(block, state, filtered);
}

template <typename Reader>
std::uint64_t filter_by_setting(const Block& block, BlockState& state, BlockValues& filtered) {
    switch (state.filter) {
        case HitFilter::running_sum:
            return filter_by_limit<HitFilter::running_sum, Reader>(block, state, filtered);
        case HitFilter::abs_running_sum:
            return filter_by_limit<HitFilter::abs_running_sum, Reader>(block, state, filtered);
        default:
            return filter_by_limit<HitFilter::none, Reader>(block, state, filtered);
    }
}

/// No branch here depends on the data, unless a sample ends many runs: a wrong guess costs more than idle work.
void list_ends(const std::array<std::uint64_t, most_block_samples + 1>& over_in, std::uint64_t channels,
               BlockRuns& runs) {
    const auto ends_at = [&](std::size_t sample) { return over_in[sample] & ~over_in[sample + 1] & channels; };
    std::array<std::uint8_t, most_block_samples> ending{};
    std::size_t count = 0;
    for (std::size_t sample = 0; sample < most_block_samples; ++sample) {
        ending[count] = static_cast<std::uint8_t>(sample);
        count += ends_at(sample) != 0 ? 1 : 0;
    }
    runs.count = 0;
    for (const std::size_t sample : std::span{ending}.first(count)) {
        std::uint64_t ends = ends_at(sample);
        std::uint16_t* place = &runs.ends[runs.count];
        runs.count += hwy::PopCount(ends);
        do {
            HWY_UNROLL(4)
            for (std::size_t turn = 0; turn < BlockRuns::spare_ends; ++turn, ends &= ends - 1) {
                const auto channel = static_cast<std::size_t>(__builtin_ctzll(ends | std::uint64_t{1} << 63U));
                *place++ = static_cast<std::uint16_t>(sample * block_channels + channel);
            }
        } while (ends != 0);
    }
}

}  // namespace

std::uint64_t filter_on_target(const Block& block, BlockState& state, BlockValues& filtered) {
    return block.is_packed ? filter_by_setting<Unpacker>(block, state, filtered)
                           : filter_by_setting<Loader>(block, state, filtered);
}

void sum_up_on_target(const BlockValues& filtered, std::size_t samples, const ChannelRow& thresholds,
                      std::uint64_t channels, BlockRuns& runs) {
    std::array<std::uint64_t, most_block_samples + 1> over_in{};
    for (std::size_t channel = 0; channel < block_channels; channel += lanes) {
        if ((channels >> channel & ((std::uint64_t{1} << lanes) - 1)) == 0) {
            continue;
        }
        const Vector threshold = hn::Load(Tag{}, &thresholds[channel]);
        Vector length = hn::Zero(Tag{});
        Vector peak = length;
        Vector to_peak = length;
        Vector sum = length;
        for (std::size_t sample = 0; sample < samples; ++sample) {
            const Vector y = hn::Load(Tag{}, &filtered[sample][channel]);
            const auto over = hn::Gt(y, threshold);
            to_peak = hn::IfThenElse(hn::Gt(y, peak), hn::ShiftLeft<8>(length), to_peak);
            peak = hn::IfThenElseZero(over, hn::Max(peak, y));
            length = hn::IfThenElseZero(over, hn::Add(length, hn::Set(Tag{}, 1)));
            sum = hn::IfThenElseZero(over, hn::Add(sum, y));
            BlockRuns::Row& row = runs.rows[sample];
            hn::Store(hn::Or(length, to_peak), Tag{}, &row.lengths[channel]);
            hn::Store(peak, Tag{}, &row.peak[channel]);
            hn::Store(sum, Tag{}, &row.sum[channel]);
            over_in[sample] |= bits_of(over) << channel;
        }
    }
    runs.over_at_first = over_in[0];
    list_ends(over_in, channels, runs);
}

const char* target_name() {
    if constexpr (HWY_TARGET == HWY_AVX3_DL) {
        return "AVX-512 VBMI";
    }
    return HWY_TARGET == HWY_AVX3 ? "AVX-512" : hwy::TargetName(HWY_TARGET);
}

}  // namespace daqling::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace daqling {

HWY_EXPORT(filter_on_target);
HWY_EXPORT(sum_up_on_target);
HWY_EXPORT(target_name);

namespace {

const bool avoids_avx512 =
    ::secure_getenv("DAQLING_NO_AVX512") != nullptr && (hwy::DisableTargets(HWY_AVX3 | HWY_AVX3_DL), true);

}  // namespace

std::uint64_t filter_block(const Block& block, BlockState& state, BlockValues& filtered) {
    return HWY_DYNAMIC_DISPATCH(filter_on_target)(block, state, filtered);
}

void sum_up_runs(const BlockValues& filtered, std::size_t samples, const ChannelRow& threshold, std::uint64_t channels,
                 BlockRuns& runs) {
    HWY_DYNAMIC_DISPATCH(sum_up_on_target)(filtered, samples, threshold, channels, runs);
}

const char* hit_finder_instruction_set() { return HWY_DYNAMIC_DISPATCH(target_name)(); }

}  // namespace daqling
#endif
