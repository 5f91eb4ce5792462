#include "modules/switch_fabric/fabric_settings.hpp"

#include <algorithm>

#include "daqling_core/config/diagnostics.hpp"

namespace daqling {
namespace {

constexpr std::string_view usable_rate = R"(of at least "8 kb/s", with a unit of bits or bytes, or "max")";

bool is_usable(const Rate& rate) { return rate.is_max() || (rate.of_bytes && rate.per_second >= 1000); }

std::string text_of(Ipv4 address) { return to_address(address).text(); }

/// Calls `read` with each member, and puts the member's key before any fault.
template <typename Read>
void for_each_member(const Value& object, Read read) {
    for (const auto& [key, member] : object.as_object()) {
        try {
            read(key, member);
        } catch (const Invalid& invalid) {
            throw Invalid{invalid.place(), "> {} {}", Value{key}.brief(), invalid.what()};
        }
    }
}

Ipv4 host_of_key(const std::string& key, const Value& member) {
    if (const auto address = parse_ipv4(key)) {
        return *address;
    }
    throw Invalid{member.place, R"(is no IPv4 address such as "10.0.1.2")"};
}

void check_ports(const std::vector<SwitchPort>& ports, const Planner& planner) {
    if (ports.empty() || ports.size() > FabricSettings::most_ports) {
        planner.refuse("ports", R"(needs 1 to {} "ports", not {})", FabricSettings::most_ports, ports.size());
    }
    for (auto port = ports.begin(); port != ports.end(); ++port) {
        for (const auto& earlier : std::span{ports.begin(), port}) {
            if (earlier.address.contains(port->address.address) || port->address.contains(earlier.address.address)) {
                planner.refuse("ports", R"(has the "ports" {} and {}, whose networks overlap)", earlier.address.text(),
                               port->address.text());
            }
        }
    }
}

}  // namespace

SwitchPort SwitchPort::read(const Value& value) {
    require_known_keys(value, {"device", "address"});
    if (value.as_object().size() != 2) {
        throw Invalid{value.place, R"(needs a "device" and an "address" for each port)"};
    }
    SwitchPort port;
    for_each_member(value, [&](const std::string& key, const Value& member) {
        if (key == "device") {
            port.device = member.as_text();
        } else if (const auto own = Prefix::parse(member.as_text());
                   own && own->length < 32 && own->has_host(own->address)) {
            port.address = *own;
        } else {
            throw Invalid{
                member.place,
                R"(must be the switch's own address with its network's length, such as "10.0.1.1/24", not {})",
                member.brief()};
        }
    });
    return port;
}

Value SwitchPort::write() const { return Value::object({{"device", device}, {"address", address.text()}}); }

Gateways Gateways::read(const Value& value) {
    Gateways gateways;
    for_each_member(value, [&](const std::string& key, const Value& member) {
        const auto network = Prefix::parse(key);
        if (!network) {
            throw Invalid{member.place, R"(is no network such as "10.1.0.0/16", "10.1.0.7/32" or "0.0.0.0/0")"};
        }
        if (*network != network->network()) {
            throw Invalid{member.place, R"(does not begin a network. Did you mean "{}"?)", network->network().text()};
        }
        const auto gateway = parse_ipv4(member.as_text());
        if (!gateway) {
            throw Invalid{member.place, "must be the IPv4 address of a gateway, not {}", member.brief()};
        }
        gateways.by_network.emplace_back(*network, *gateway);
    });
    return gateways;
}

Value Gateways::write() const {
    Value object = Value::object();
    for (const auto& [network, gateway] : by_network) {
        object.add(network.text(), text_of(gateway));
    }
    return object;
}

FixedNeighbours FixedNeighbours::read(const Value& value) {
    FixedNeighbours neighbours;
    for_each_member(value, [&](const std::string& key, const Value& member) {
        neighbours.macs[host_of_key(key, member)] = MacAddress::read(member);
    });
    return neighbours;
}

Value FixedNeighbours::write() const {
    Value object = Value::object();
    for (const auto& [address, mac] : macs) {
        object.add(text_of(address), mac.write());
    }
    return object;
}

FixedQueues FixedQueues::read(const Value& value) {
    FixedQueues queues;
    for_each_member(value, [&](const std::string& address, const Value& entry) {
        Limits& limits = queues.by_destination[host_of_key(address, entry)];
        require_known_keys(entry, {"rate", "depth"});
        for_each_member(entry, [&](const std::string& key, const Value& member) {
            if (key == "depth") {
                limits.depth = member.as_integer<std::uint32_t>(1, FabricSettings::deepest);
            } else if (!is_usable(limits.rate.emplace(Rate::read(member)))) {
                throw Invalid{member.place, "must be a rate {}, not {}", usable_rate, member.brief()};
            }
        });
    });
    return queues;
}

Value FixedQueues::write() const {
    Value object = Value::object();
    for (const auto& [address, limits] : by_destination) {
        Value entry = Value::object();
        if (limits.rate) {
            entry.add("rate", limits.rate->write());
        }
        if (limits.depth) {
            entry.add("depth", *limits.depth);
        }
        object.add(text_of(address), std::move(entry));
    }
    return object;
}

void FabricSettings::check(const Planner& planner) const {
    check_ports(ports, planner);
    if (!is_usable(rate)) {
        planner.refuse("rate", R"(needs a "rate" {})", usable_rate);
    }
    for (const auto& route : routes.by_network) {
        if (!port_of(route.second)) {
            planner.refuse("routes", "has a route through {}, which is no other host on the network of a port",
                           text_of(route.second));
        }
        if (std::ranges::any_of(ports, [&](const auto& port) { return port.address.network() == route.first; })) {
            planner.refuse("routes", "has a route to {}, which is the network of a port", route.first.text());
        }
    }
    for (const auto& [address, mac] : neighbours.macs) {
        if (!port_of(address)) {
            planner.refuse("neighbours", "has the neighbour {}, which is no other host on the network of a port",
                           text_of(address));
        }
    }
    const RouteTable table{all_routes()};
    for (const auto& [address, limits] : destinations.by_destination) {
        if (const Route* route = table.find(address); route == nullptr || (!route->gateway && !port_of(address))) {
            planner.refuse("destinations", R"(has no way to the destination {}. See its "ports" and "routes")",
                           text_of(address));
        }
    }
}

std::optional<std::uint32_t> FabricSettings::port_of(Ipv4 host) const {
    for (std::uint32_t index = 0; index < ports.size(); ++index) {
        if (ports[index].address.has_host(host) && ports[index].address.address != host) {
            return index;
        }
    }
    return std::nullopt;
}

std::vector<Route> FabricSettings::all_routes() const {
    std::vector<Route> all;
    all.reserve(ports.size() + routes.by_network.size());
    for (std::uint32_t index = 0; index < ports.size(); ++index) {
        all.push_back({ports[index].address.network(), index});
    }
    for (const auto& [network, gateway] : routes.by_network) {
        all.push_back({network, port_of(gateway).value_or(0), gateway});
    }
    return all;
}

}  // namespace daqling
