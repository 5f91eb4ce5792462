#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

namespace daqling {

/// The name of the network interface that has this IP address.
std::optional<std::string> interface_with_address(const std::string& address);

/// The NUMA node of a card, given as an interface's name, a PCI address, or an IP address of this host. Empty for
/// whatever is no such card, and where the firmware does not say.
std::optional<std::uint32_t> numa_node_of_card(const std::string& card, const std::filesystem::path& sysfs = "/sys");

}  // namespace daqling
