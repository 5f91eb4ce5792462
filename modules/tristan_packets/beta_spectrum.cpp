#include "modules/tristan_packets/beta_spectrum.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace daqling::tristan {
namespace {

/// An allowed decay to helium, with the non-relativistic Fermi function.
double beta_density(double energy_ev) {
    constexpr double electron_ev = 510998.95;
    constexpr double coupling = 2 / 137.036;
    const double total = energy_ev + electron_ev;
    const double momentum = std::sqrt(total * total - electron_ev * electron_ev);
    const double coulomb = 2 * std::numbers::pi * coupling * total / momentum;
    return coulomb / (1 - std::exp(-coulomb)) * momentum * total * std::pow(endpoint_ev - energy_ev, 2);
}

}  // namespace

BetaSpectrum::BetaSpectrum() {
    std::vector<double> below(static_cast<std::size_t>(endpoint_ev) + 1);  // By eV.
    for (std::size_t ev = 1; ev < below.size(); ++ev) {
        below[ev] = below[ev - 1] + beta_density(static_cast<double>(ev) - 0.5);
    }
    for (unsigned table = 0; table < tables; ++table) {
        const double start = 1 - 1.0 / (1U << (table * tail_bits));
        for (std::uint32_t step = 0; step <= steps; ++step) {
            const double wanted = (start + (1 - start) * step / steps) * below.back();
            const auto after = std::lower_bound(below.begin() + 1, below.end() - 1, wanted);
            const double ev = static_cast<double>(after - below.begin()) - (*after - wanted) / (*after - after[-1]);
            knots_.push_back(static_cast<std::uint32_t>(ev * units_per_ev));
        }
    }
}

}  // namespace daqling::tristan
