#pragma once

#include "modules/dpdk_port/dpdk_port.hpp"

namespace daqling {

/// Has the device put the packets of these IPv4 addresses into its queues in turn, if it can. Returns how packets find
/// their queue from now on, in words for the report.
std::string steer(const DpdkPort& port, const std::vector<IpAddress>& senders);

}  // namespace daqling
