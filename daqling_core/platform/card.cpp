#include "daqling_core/platform/card.hpp"

#include <arpa/inet.h>
#include <ifaddrs.h>

#include <algorithm>
#include <cctype>
#include <cstring>
#include <fstream>
#include <memory>

namespace daqling {
namespace {

bool is_address(const sockaddr& candidate, const std::string& text) {
    in6_addr wanted{};
    if (::inet_pton(candidate.sa_family, text.c_str(), &wanted) != 1) {
        return false;
    }
    if (candidate.sa_family == AF_INET) {
        return std::memcmp(&wanted, &reinterpret_cast<const sockaddr_in&>(candidate).sin_addr, sizeof(in_addr)) == 0;
    }
    return std::memcmp(&wanted, &reinterpret_cast<const sockaddr_in6&>(candidate).sin6_addr, sizeof wanted) == 0;
}

/// A virtio or USB card has no node of its own, but the PCI device above it has.
std::optional<std::uint32_t> node_of_device(const std::filesystem::path& device) {
    std::error_code ignored;
    for (auto path = std::filesystem::canonical(device, ignored); path.has_relative_path(); path = path.parent_path()) {
        if (int node = 0; std::ifstream{path / "numa_node"} >> node) {
            return node < 0 ? std::nullopt : std::optional{static_cast<std::uint32_t>(node)};
        }
    }
    return std::nullopt;
}

/// A VLAN or a bond is where the card below it is.
std::optional<std::uint32_t> node_of_interface(const std::filesystem::path& interface) {
    auto node = node_of_device(interface / "device");
    std::error_code ignored;
    for (const auto& entry : std::filesystem::directory_iterator{interface, ignored}) {
        if (!node && entry.path().filename().string().starts_with("lower_")) {
            node = node_of_interface(entry.path());
        }
    }
    return node;
}

}  // namespace

std::optional<std::string> interface_with_address(const std::string& address) {
    ifaddrs* first = nullptr;
    if (::getifaddrs(&first) != 0) {
        return std::nullopt;
    }
    const std::unique_ptr<ifaddrs, decltype(&::freeifaddrs)> owner{first, &::freeifaddrs};
    for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
        if (entry->ifa_addr != nullptr && is_address(*entry->ifa_addr, address)) {
            const std::string label = entry->ifa_name;  // That of a second address may be "eth0:1".
            return label.substr(0, label.find(':'));
        }
    }
    return std::nullopt;
}

std::optional<std::uint32_t> numa_node_of_card(const std::string& card, const std::filesystem::path& sysfs) {
    if (card.empty() || card.find('/') != std::string::npos) {
        return std::nullopt;
    }
    std::string pci = std::ranges::count(card, ':') == 1 ? "0000:" + card : card;
    std::ranges::transform(pci, pci.begin(), [](unsigned char c) { return static_cast<char>(std::tolower(c)); });
    if (const auto node = node_of_device(sysfs / "bus/pci/devices" / pci)) {
        return node;
    }
    return node_of_interface(sysfs / "class/net" / interface_with_address(card).value_or(card));
}

}  // namespace daqling
