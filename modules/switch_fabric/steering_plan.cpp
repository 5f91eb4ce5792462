#include "modules/switch_fabric/steering_plan.hpp"

#include <algorithm>

namespace daqling {

std::array<std::vector<SteeredNetwork>, 2> plan_steering(const FabricSettings& settings, std::uint16_t queues) {
    std::array<std::vector<SteeredNetwork>, 2> plans;
    if (queues < 2) {
        return plans;
    }
    const auto queue_of = [=](std::size_t number) { return static_cast<std::uint16_t>(1 + number % (queues - 1U)); };
    auto& [by_route, by_destination] = plans;
    for (const auto& route : settings.all_routes()) {
        by_route.push_back({route.network, queue_of(route.port)});
    }
    std::ranges::stable_sort(by_route, std::greater{}, [](const auto& each) { return each.network.length; });
    for (const auto& [address, limits] : settings.destinations.by_destination) {
        by_destination.push_back({{address}, queue_of(by_destination.size())});
    }
    return plans;
}

}  // namespace daqling
