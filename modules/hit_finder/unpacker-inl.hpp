// Highway includes this file once for each instruction set.
#if defined(DAQLING_UNPACKER_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef DAQLING_UNPACKER_INL
#undef DAQLING_UNPACKER_INL
#else
#define DAQLING_UNPACKER_INL
#endif

#include <hwy/highway.h>

#include <array>
#include <cstring>

#include "modules/wib_frames/layout.hpp"

HWY_BEFORE_NAMESPACE();
namespace daqling::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Tag = hn::CappedTag<std::int16_t, 32>;
using Vector = hn::Vec<Tag>;
using Bytes = hn::Repartition<std::uint8_t, Tag>;
constexpr std::size_t lanes = hn::MaxLanes(Tag{});

/// Gives a row's values, from a channel on, one to a lane. This is for rows that have 16 bits for each.
struct Loader {
    static constexpr std::size_t bytes_beyond = 0;

    static HWY_INLINE Vector unpack(const std::byte* row, std::size_t channel) {
        // As bytes, since a packet may lie at an odd address.
        const auto* start = reinterpret_cast<const std::uint8_t*>(row + 2 * channel);
#if HWY_TARGET == HWY_SCALAR
        const Vector values = hn::Set(Tag{}, static_cast<std::int16_t>(start[0] | start[1] << 8));
#else
        const Vector values = hn::BitCast(Tag{}, hn::LoadU(Bytes{}, start));
#endif
        return hn::And(values, hn::Set(Tag{}, wib::adc_max));
    }
};

#if HWY_TARGET == HWY_SCALAR

struct Unpacker {
    static constexpr std::size_t bytes_beyond = 0;

    static Vector unpack(const std::byte* row, std::size_t channel) {
        const std::size_t end = ((channel + 1) * wib::adc_bits + 7) / 8;
        std::uint32_t word = 0;
        std::memcpy(&word, row + end - 4, sizeof word);
        return hn::Set(Tag{},
                       static_cast<std::int16_t>(word >> (32 + channel * wib::adc_bits - 8 * end) & wib::adc_max));
    }
};

#elif HWY_TARGET == HWY_AVX3_DL

/// Each four values are moved to a 64-bit lane, in which the CPU can pick bytes that start at any bit.
class Unpacker {
public:
    static constexpr std::size_t bytes_beyond = 0;

    Unpacker() {
        alignas(64) std::array<std::uint8_t, 64> spread{};
        alignas(64) std::array<std::uint8_t, 64> bits{};
        for (std::size_t byte = 0; byte < 64; ++byte) {
            spread[byte] = static_cast<std::uint8_t>(lead_bytes + byte / 8 * 7 + byte % 8);
            bits[byte] = static_cast<std::uint8_t>(byte % 8 / 2 * wib::adc_bits + byte % 2 * 8);
        }
        spread_ = hn::Load(Bytes{}, spread.data());
        bits_ = hn::Load(Bytes{}, bits.data());
    }

    [[nodiscard]] HWY_INLINE Vector unpack(const std::byte* row, std::size_t channel) const {
        const auto* start = reinterpret_cast<const std::uint8_t*>(row + channel / 8 * wib::adc_bits - lead_bytes);
        constexpr __mmask64 all = ~__mmask64{};
        const __m512i spread = _mm512_maskz_permutexvar_epi8(all, spread_.raw, hn::LoadU(Bytes{}, start).raw);
        return hn::And(Vector{_mm512_maskz_multishift_epi64_epi8(all, bits_.raw, spread)},
                       hn::Set(Tag{}, wib::adc_max));
    }

private:
    static constexpr std::size_t lead_bytes = 8;

    hn::Vec<Bytes> spread_;
    hn::Vec<Bytes> bits_;
};

#else

/// Eight values take seven 16-bit words. Value j is word j shifted up by 2j, with the top 2j bits of word j - 1 below
/// it: the low and the high half of a product with 4^j. Bytes can be shuffled only within 128 bits. A load that starts
/// two bytes early has each eight values there already, unless it is wider than 256 bits.
class Unpacker {
public:
    /// How far a load may go past the end of a row.
    static constexpr std::size_t bytes_beyond = lanes == 16 ? 2 : 0;

    Unpacker() {
        alignas(64) std::array<std::int32_t, lanes / 2> spread{};
        alignas(64) std::array<std::uint8_t, 2 * lanes> own{};
        alignas(64) std::array<std::uint8_t, 2 * lanes> previous{};
        alignas(64) std::array<std::uint16_t, lanes> factors{};
        for (std::size_t lane = 0; lane < lanes; ++lane) {
            const std::size_t start = lead_bytes + lane / 8 * wib::adc_bits;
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

    [[nodiscard]] HWY_INLINE Vector unpack(const std::byte* row, std::size_t channel) const {
        const auto* start = reinterpret_cast<const std::uint8_t*>(row + channel / 8 * wib::adc_bits - lead_bytes);
        auto bytes = hn::LoadU(Bytes{}, start);
        if constexpr (lanes > 16) {
            bytes = hn::BitCast(Bytes{}, hn::TableLookupLanes(hn::BitCast(Words{}, bytes), spread_));
        }
        const auto low = hn::MulHigh(hn::BitCast(Unsigned{}, hn::TableLookupBytes(bytes, previous_)), factors_);
        const auto high = hn::Mul(hn::BitCast(Unsigned{}, hn::TableLookupBytes(bytes, own_)), factors_);
        return hn::BitCast(Tag{}, hn::OrAnd(low, high, hn::Set(Unsigned{}, wib::adc_max)));
    }

private:
    using Unsigned = hn::RebindToUnsigned<Tag>;
    using Words = hn::Repartition<std::uint32_t, Tag>;

    static constexpr std::size_t lead_bytes = lanes > 16 ? 8 : 2;

    decltype(hn::SetTableIndices(Words{}, static_cast<const std::int32_t*>(nullptr))) spread_{};
    hn::Vec<Bytes> own_;
    hn::Vec<Bytes> previous_;
    hn::Vec<Unsigned> factors_;
};

#endif

}  // namespace daqling::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
