#pragma once

#include <cstdint>
#include <vector>

namespace daqling::tristan {

/// The 24 bits of an energy reach 32.768 keV, so that 32768 bins are 1 eV each.
inline constexpr double units_per_ev = 512;
inline constexpr double endpoint_ev = 18575;

/// The energies of the electrons from tritium.
class BetaSpectrum {
public:
    BetaSpectrum();

    /// The energy that this fraction of 2^32 of the electrons stay below.
    [[nodiscard]] std::uint32_t energy_at(std::uint32_t fraction) const {
        const std::uint32_t* knot = knots_.data();
        std::uint32_t place = fraction;
        for (unsigned table = 1; table < tables && place >= tail_start; ++table) {
            knot += steps + 1;
            place <<= tail_bits;
        }
        knot += place >> within_step_bits;
        const std::uint64_t within_step = place & ((1U << within_step_bits) - 1);
        return knot[0] + static_cast<std::uint32_t>((knot[1] - knot[0]) * within_step >> within_step_bits);
    }

private:
    static constexpr unsigned within_step_bits = 21;
    static constexpr std::uint32_t steps = 1U << (32 - within_step_bits);
    static constexpr unsigned tables = 3;
    static constexpr unsigned tail_bits = 7;
    static constexpr std::uint32_t tail_start = ~(~std::uint32_t{0} >> tail_bits);

    /// Tables of evenly spaced quantiles. The spectrum falls steeply at its end, so each is for the tail of the last.
    std::vector<std::uint32_t> knots_;
};

}  // namespace daqling::tristan
