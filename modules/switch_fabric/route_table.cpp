#include "modules/switch_fabric/route_table.hpp"

#include <algorithm>
#include <set>

namespace daqling {

RouteTable::RouteTable(const std::vector<Route>& routes) {
    std::set<Ipv4> edges{0};
    for (const auto& route : routes) {
        edges.insert({route.network.first(), route.network.last() + 1});
    }
    starts_.assign(edges.begin(), edges.end());
    answers_.resize(starts_.size());
    for (const auto& route : routes) {
        auto at = static_cast<std::size_t>(std::ranges::lower_bound(starts_, route.network.first()) - starts_.begin());
        for (; at < starts_.size() && route.network.contains(starts_[at]); ++at) {
            if (auto& answer = answers_[at]; !answer || answer->network.length < route.network.length) {
                answer = route;
            }
        }
    }
}

const Route* RouteTable::find(Ipv4 destination) const {
    const auto after = static_cast<std::size_t>(std::ranges::upper_bound(starts_, destination) - starts_.begin());
    const auto& answer = answers_[after - 1];
    return answer ? &*answer : nullptr;
}

}  // namespace daqling
