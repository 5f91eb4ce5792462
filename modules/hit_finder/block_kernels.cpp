#include "modules/hit_finder/block_kernels.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>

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

HWY_INLINE Vector tenth(Vector value) {
#if HWY_TARGET == HWY_SCALAR
    return hn::Set(Tag{}, static_cast<std::int16_t>((hn::GetLane(value) * 3276 + 16384) >> 15));
#else
    return hn::MulFixedPoint15(value, hn::Set(Tag{}, 3276));
#endif
}

HWY_INLINE std::uint64_t bits_of(hn::Mask<Tag> mask) {
    std::array<std::uint8_t, 8> bits{};
    hn::StoreMaskBits(Tag{}, mask, bits.data());
    return std::bit_cast<std::uint64_t>(bits);
}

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

    /// `step` is 1, or 0 for pedestals that stand still.
    HWY_INLINE Vector take(Vector x, Vector limit, Vector step) {
        const Vector difference = hn::Sub(x, pedestal_);
        // The accumulator can only pass its limit in the direction of this sample.
#if HWY_TARGET == HWY_AVX2
        const Vector sign{_mm256_sign_epi16(step.raw, difference.raw)};
        const auto passes = hn::Eq(Vector{_mm256_sign_epi16(accumulator_.raw, sign.raw)}, limit);
        accumulator_ = hn::IfThenZeroElse(passes, hn::Add(accumulator_, sign));
        pedestal_ = hn::Add(pedestal_, hn::IfThenElseZero(passes, sign));
#else
        const Vector sign = hn::Min(hn::Max(difference, hn::Neg(step)), step);
        accumulator_ = hn::Add(accumulator_, sign);
        const auto stays = hn::Lt(hn::Abs(accumulator_), hn::Add(limit, hn::Set(Tag{}, 1)));
        accumulator_ = hn::IfThenElseZero(stays, accumulator_);
        pedestal_ = hn::IfThenElse(stays, pedestal_, hn::Add(pedestal_, sign));
#endif
        Vector y = hn::Sub(x, pedestal_);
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

template <HitFilter filter, typename Reader>
std::uint64_t filter_with(const Block block, BlockState& state, BlockValues& filtered) {
    static const Reader shared_reader;
    const Reader reader = shared_reader;
    const Vector limit = hn::Set(Tag{}, state.accumulator_limit);
    const Vector step = hn::Set(Tag{}, state.is_frozen ? 0 : 1);
    const std::size_t last = block.samples - 1;

    const std::byte* last_row = block.first_row + last * block.row_stride;
    constexpr std::size_t row_bytes = block_channels * wib::adc_bits / 8;
    std::array<std::byte, row_bytes + 2 * Reader::bytes_beyond> padded{};
    if constexpr (Reader::bytes_beyond > 0) {
        last_row = static_cast<std::byte*>(std::memcpy(&padded[Reader::bytes_beyond], last_row, row_bytes));
    }

    std::uint64_t crossed = 0;
    std::uintptr_t ahead = block.ahead;
    for (std::size_t first = 0; first < block_channels; first += abreast * lanes) {
        Lanes<filter> left{state, first};
        Lanes<filter> right{state, first + lanes};
        const std::byte* next = block.first_row;
        for (std::size_t sample = 0; sample <= last; ++sample, next += block.row_stride) {
            constexpr std::size_t share = abreast * lanes * sizeof(std::int16_t);
            __builtin_prefetch(std::bit_cast<const char*>(ahead));
            if constexpr (share > 64) {
                __builtin_prefetch(std::bit_cast<const char*>(ahead + 64));
            }
            ahead += share;
            const std::byte* row = Reader::bytes_beyond > 0 && sample == last ? last_row : next;
            hn::Store(left.take(reader.unpack(row, first), limit, step), Tag{}, &filtered[sample][first]);
            hn::Store(right.take(reader.unpack(row, first + lanes), limit, step), Tag{},
                      &filtered[sample][first + lanes]);
        }
        crossed |= left.store() | right.store();
    }
    return crossed;
}

template <typename Reader>
std::uint64_t filter_by_setting(const Block& block, BlockState& state, BlockValues& filtered) {
    switch (state.filter) {
        case HitFilter::running_sum:
            return filter_with<HitFilter::running_sum, Reader>(block, state, filtered);
        case HitFilter::abs_running_sum:
            return filter_with<HitFilter::abs_running_sum, Reader>(block, state, filtered);
        default:
            return filter_with<HitFilter::none, Reader>(block, state, filtered);
    }
}

}  // namespace

std::uint64_t filter_on_target(const Block& block, BlockState& state, BlockValues& filtered) {
    return block.is_packed ? filter_by_setting<Unpacker>(block, state, filtered)
                           : filter_by_setting<Loader>(block, state, filtered);
}

void sum_up_on_target(const BlockValues& filtered, std::size_t samples, const ChannelRow& thresholds, BlockRuns& runs) {
    runs.over.fill(0);
    for (std::size_t channel = 0; channel < block_channels; channel += lanes) {
        const Vector threshold = hn::Load(Tag{}, &thresholds[channel]);
        Vector length = hn::Zero(Tag{});
        Vector peak = length;
        Vector to_peak = length;
        Vector sum = length;
        Vector high_bytes = length;
        for (std::size_t sample = 0; sample < samples; ++sample) {
            const Vector y = hn::Load(Tag{}, &filtered[sample][channel]);
            const auto over = hn::Gt(y, threshold);
            to_peak = hn::IfThenElse(hn::Gt(y, peak), length, to_peak);
            peak = hn::IfThenElseZero(over, hn::Max(peak, y));
            length = hn::IfThenElseZero(over, hn::Add(length, hn::Set(Tag{}, 1)));
            sum = hn::IfThenElseZero(over, hn::Add(sum, y));
            high_bytes = hn::IfThenElseZero(over, hn::Add(high_bytes, hn::ShiftRight<8>(y)));
            hn::Store(length, Tag{}, &runs.length[sample][channel]);
            hn::Store(peak, Tag{}, &runs.peak[sample][channel]);
            hn::Store(to_peak, Tag{}, &runs.to_peak[sample][channel]);
            hn::Store(sum, Tag{}, &runs.sum[sample][channel]);
            hn::Store(high_bytes, Tag{}, &runs.high_bytes[sample][channel]);
            runs.over[sample] |= bits_of(over) << channel;
        }
    }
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

// NOLINTNEXTLINE(concurrency-mt-unsafe): nothing here changes the environment.
const bool avoids_avx512 =
    std::getenv("DAQLING_NO_AVX512") != nullptr && (hwy::DisableTargets(HWY_AVX3 | HWY_AVX3_DL), true);

}  // namespace

std::uint64_t filter_block(const Block& block, BlockState& state, BlockValues& filtered) {
    return HWY_DYNAMIC_DISPATCH(filter_on_target)(block, state, filtered);
}

void sum_up_runs(const BlockValues& filtered, std::size_t samples, const ChannelRow& threshold, BlockRuns& runs) {
    HWY_DYNAMIC_DISPATCH(sum_up_on_target)(filtered, samples, threshold, runs);
}

const char* hit_finder_instruction_set() { return HWY_DYNAMIC_DISPATCH(target_name)(); }

}  // namespace daqling
#endif
