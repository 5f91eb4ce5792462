#pragma once

#include "modules/dpdk_port/dpdk_port.hpp"

namespace daqling {

/// Packets of IPv4 whose address has these bits go into this queue.
struct FlowRule {
    std::uint32_t address = 0;
    std::uint32_t mask = ~std::uint32_t{0};
    std::uint16_t queue = 0;
};

enum class SteerBy : std::uint8_t { source, destination };

/// Gives the device the first of these sets of rules that it takes whole. Returns how packets find their queue from now
/// on, in words for the report.
std::string steer(const DpdkPort& port, SteerBy by, const std::vector<std::vector<FlowRule>>& choices);

}  // namespace daqling
