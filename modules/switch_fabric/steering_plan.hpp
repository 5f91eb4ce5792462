#pragma once

#include "modules/switch_fabric/fabric_settings.hpp"

namespace daqling {

/// Packets to these addresses are to come on this queue of a card.
struct SteeredNetwork {
    Prefix network;
    std::uint16_t queue = 0;

    bool operator==(const SteeredNetwork&) const = default;
};

/// Two ways to deal the destinations to all of a card's queues but the first, which keeps ARP and the rest: by route,
/// and, for a card that takes only one mask, by the fixed destinations. Each has its longest prefixes first.
std::array<std::vector<SteeredNetwork>, 2> plan_steering(const FabricSettings& settings, std::uint16_t queues);

}  // namespace daqling
