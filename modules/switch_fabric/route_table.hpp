#pragma once

#include <vector>

#include "modules/switch_fabric/prefix.hpp"

namespace daqling {

struct Route {
    Prefix network;
    std::uint32_t port = 0;
    std::optional<Ipv4> gateway;  ///< Empty for the port's own network.
};

/// Finds the route with the longest prefix. It cuts the addresses into ranges with one answer each, and bisects those.
class RouteTable {
public:
    explicit RouteTable(const std::vector<Route>& routes);

    /// Null if there is none.
    [[nodiscard]] const Route* find(Ipv4 destination) const;

private:
    std::vector<Ipv4> starts_;
    std::vector<std::optional<Route>> answers_;
};

}  // namespace daqling
