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
        // The spectrum falls too steeply at its end for the coarse table.
        const bool is_in_tail = fraction >= tail_start;
        const std::uint32_t place = is_in_tail ? fraction << tail_bits : fraction;
        const std::uint32_t* knot = &knots_[(is_in_tail ? steps + 1 : 0) + (place >> within_step_bits)];
        const std::uint64_t within_step = place & ((1U << within_step_bits) - 1);
        return knot[0] + static_cast<std::uint32_t>((knot[1] - knot[0]) * within_step >> within_step_bits);
    }

private:
    static constexpr unsigned within_step_bits = 21;
    static constexpr std::uint32_t steps = 1U << (32 - within_step_bits);
    static constexpr unsigned tail_bits = 7;
    static constexpr std::uint32_t tail_start = ~(~std::uint32_t{0} >> tail_bits);

    std::vector<std::uint32_t> knots_;  ///< Evenly spaced quantiles: of the whole, and then of the tail.
};

}  // namespace daqling::tristan
