#include "modules/tpg/frame_filter.hpp"

#include <algorithm>

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "modules/tpg/frame_filter.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace daqling::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Tag = hn::CappedTag<std::int16_t, 32>;
using Vector = hn::Vec<Tag>;
constexpr std::size_t lanes = hn::MaxLanes(Tag{});

/// Turns packed values into one for each 16-bit lane.
class Unpacker {
public:
#if HWY_TARGET == HWY_SCALAR
    static Vector unpack(wibeth::Frame frame, std::size_t sample, std::size_t channel) {
        return hn::Set(Tag{}, wibeth::adc(frame, sample, channel));
    }
#else
    // Eight values take seven 16-bit words. Value j is word j shifted up by 2j, with the top 2j bits of word j - 1
    // below it: the low and the high half of a product with 4^j. Bytes can be shuffled only within 128 bits, so the
    // 32-bit words that hold each eight values are moved there first.
    Unpacker() {
        alignas(64) std::array<std::int32_t, lanes / 2> spread{};
        alignas(64) std::array<std::uint8_t, 2 * lanes> own{};
        alignas(64) std::array<std::uint8_t, 2 * lanes> previous{};
        alignas(64) std::array<std::uint16_t, lanes> factors{};
        for (std::size_t lane = 0; lane < lanes; ++lane) {
            const std::size_t start = lead_bytes + lane / 8 * wibeth::adc_bits;
            const std::size_t j = lane % 8;
            spread[lane / 2] = static_cast<std::int32_t>(start / 4 + j / 2);
            for (std::size_t byte = 0; byte < 2; ++byte) {
                own[2 * lane + byte] = static_cast<std::uint8_t>((start % 4 + 2 * j + byte) % 16);
                previous[2 * lane + byte] = static_cast<std::uint8_t>((start % 4 + 2 * j + byte + 14) % 16);
            }
            factors[lane] = static_cast<std::uint16_t>(1U << (2 * j));
        }
        spread_ = hn::SetTableIndices(Words{}, spread.data());
        own_ = hn::Load(Bytes{}, own.data());
        previous_ = hn::Load(Bytes{}, previous.data());
        factors_ = hn::Load(Unsigned{}, factors.data());
    }

    [[nodiscard]] HWY_INLINE Vector unpack(wibeth::Frame frame, std::size_t sample, std::size_t channel) const {
        const auto* start = &frame[wibeth::header_bytes + sample * wibeth::row_bytes + channel / 8 * wibeth::adc_bits];
        auto bytes = hn::LoadU(Bytes{}, reinterpret_cast<const std::uint8_t*>(start - lead_bytes));
        if constexpr (lanes > 8) {
            bytes = hn::BitCast(Bytes{}, hn::TableLookupLanes(hn::BitCast(Words{}, bytes), spread_));
        }
        const auto low = hn::MulHigh(hn::BitCast(Unsigned{}, hn::TableLookupBytes(bytes, previous_)), factors_);
        const auto high = hn::Mul(hn::BitCast(Unsigned{}, hn::TableLookupBytes(bytes, own_)), factors_);
        return hn::BitCast(Tag{}, hn::OrAnd(low, high, hn::Set(Unsigned{}, wibeth::adc_max)));
    }

private:
    using Bytes = hn::Repartition<std::uint8_t, Tag>;
    using Unsigned = hn::RebindToUnsigned<Tag>;
    using Words = hn::Repartition<std::uint32_t, Tag>;

    /// A load is wider than its values. It starts early by that much, so that it never reads past the frame.
    static constexpr std::size_t lead_bytes = 2 * lanes - lanes / 8 * wibeth::adc_bits;

    decltype(hn::SetTableIndices(Words{}, static_cast<const std::int32_t*>(nullptr))) spread_{};
    hn::Vec<Bytes> own_;
    hn::Vec<Bytes> previous_;
    hn::Vec<Unsigned> factors_;
#endif
};

HWY_INLINE Vector tenth(Vector value) {
#if HWY_TARGET == HWY_SCALAR
    return hn::Set(Tag{}, static_cast<std::int16_t>((hn::GetLane(value) * 3276 + 16384) >> 15));
#else
    return hn::MulFixedPoint15(value, hn::Set(Tag{}, 3276));
#endif
}

/// The channels of one vector, in registers.
template <HitFilter filter>
class Lanes {
public:
    HWY_INLINE void load(const FilterState& state, std::size_t channel) {
        pedestal_ = hn::Load(Tag{}, &state.pedestal[channel]);
        accumulator_ = hn::Load(Tag{}, &state.accumulator[channel]);
        sum_ = hn::Load(Tag{}, &state.sum[channel]);
        highest_ = hn::Zero(Tag{});
    }

    HWY_INLINE Vector take(Vector x, Vector limit, Vector memory, Vector scale) {
        const Vector one = hn::Set(Tag{}, 1);
        const Vector sign = hn::Min(hn::Max(hn::Sub(x, pedestal_), hn::Neg(one)), one);
        accumulator_ = hn::Add(accumulator_, sign);
        // The accumulator can only pass its limit in the direction of this sample.
        const auto passed = hn::Gt(hn::Abs(accumulator_), limit);
        pedestal_ = hn::Add(pedestal_, hn::IfThenElseZero(passed, sign));
        accumulator_ = hn::IfThenZeroElse(passed, accumulator_);
        Vector y = hn::Sub(x, pedestal_);
        if constexpr (filter != HitFilter::none) {
            const Vector input = filter == HitFilter::abs_running_sum ? hn::Abs(y) : y;
            y = sum_ = hn::SaturatedAdd(hn::Mul(tenth(sum_), memory), hn::Mul(tenth(input), scale));
        }
        highest_ = hn::Max(highest_, y);
        return y;
    }

    /// Returns the bits of the channels that went over `threshold`.
    HWY_INLINE std::uint64_t store(FilterState& state, std::size_t channel, Vector threshold) const {
        hn::Store(pedestal_, Tag{}, &state.pedestal[channel]);
        hn::Store(accumulator_, Tag{}, &state.accumulator[channel]);
        hn::Store(sum_, Tag{}, &state.sum[channel]);
        std::array<std::uint8_t, 8> bits{};
        hn::StoreMaskBits(Tag{}, hn::Gt(highest_, threshold), bits.data());
        return std::bit_cast<std::uint64_t>(bits) << channel;
    }

private:
    Vector pedestal_;
    Vector accumulator_;
    Vector sum_;
    Vector highest_;
};

template <HitFilter filter>
std::uint64_t filter_with(const HitSettings& settings, wibeth::Frame frame, FilterState& state,
                          FilteredFrame& filtered) {
    // Each pedestal is one long chain of dependent steps, so several vectors go side by side to fill the CPU.
    constexpr std::size_t abreast = std::min<std::size_t>(4, wibeth::channels / lanes);
    static const Unpacker shared_unpacker;
    const Unpacker unpacker = shared_unpacker;
    const Vector limit = hn::Set(Tag{}, settings.accumulator_limit);
    const Vector memory = hn::Set(Tag{}, settings.memory);
    const Vector scale = hn::Set(Tag{}, settings.scale);
    const auto next_frame = reinterpret_cast<std::uintptr_t>(frame.data()) + record_stride(wibeth::frame_bytes);

    std::uint64_t crossed = 0;
    for (std::size_t first = 0; first < wibeth::channels; first += abreast * lanes) {
        std::array<Lanes<filter>, abreast> groups;
        HWY_UNROLL(4)
        for (std::size_t group = 0; group < abreast; ++group) {
            groups[group].load(state, first + group * lanes);
        }
        for (std::size_t sample = 0; sample < wibeth::samples; ++sample) {
            // In a ring, the next frame follows this one. A prefetch of anything else is harmless.
            const auto* ahead = std::bit_cast<const char*>(next_frame + sample * wibeth::row_bytes);
            __builtin_prefetch(ahead);
            __builtin_prefetch(ahead + 64);
            HWY_UNROLL(4)
            for (std::size_t group = 0; group < abreast; ++group) {
                const std::size_t channel = first + group * lanes;
                const Vector y = groups[group].take(unpacker.unpack(frame, sample, channel), limit, memory, scale);
                hn::Store(y, Tag{}, &filtered.rows[sample][channel]);
            }
        }
        HWY_UNROLL(4)
        for (std::size_t group = 0; group < abreast; ++group) {
            crossed |= groups[group].store(state, first + group * lanes, hn::Set(Tag{}, settings.threshold));
        }
    }
    return crossed;
}

}  // namespace

std::uint64_t filter_on_target(const HitSettings& settings, wibeth::Frame frame, FilterState& state,
                               FilteredFrame& filtered) {
    switch (settings.filter) {
        case HitFilter::running_sum:
            return filter_with<HitFilter::running_sum>(settings, frame, state, filtered);
        case HitFilter::abs_running_sum:
            return filter_with<HitFilter::abs_running_sum>(settings, frame, state, filtered);
        default:
            return filter_with<HitFilter::none>(settings, frame, state, filtered);
    }
}

const char* target_name() { return HWY_TARGET == HWY_AVX3 ? "AVX-512" : hwy::TargetName(HWY_TARGET); }

}  // namespace daqling::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace daqling {

HWY_EXPORT(filter_on_target);
HWY_EXPORT(target_name);

std::uint64_t filter_frame(const HitSettings& settings, wibeth::Frame frame, FilterState& state,
                           FilteredFrame& filtered) {
    return HWY_DYNAMIC_DISPATCH(filter_on_target)(settings, frame, state, filtered);
}

const char* filter_instruction_set() { return HWY_DYNAMIC_DISPATCH(target_name)(); }

}  // namespace daqling
#endif
