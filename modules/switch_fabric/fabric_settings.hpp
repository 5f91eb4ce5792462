#pragma once

#include <map>

#include "daqling_core/module/module.hpp"
#include "modules/packet_path/arp.hpp"
#include "modules/switch_fabric/route_table.hpp"

namespace daqling {

/// {"device": "0000:3b:00.0", "address": "10.0.1.1/24"}
struct SwitchPort {
    std::string device;
    Prefix address;

    static SwitchPort read(const Value& value);
    [[nodiscard]] Value write() const;
};

/// {"10.1.0.0/16": "10.0.1.2"}
struct Gateways {
    std::vector<std::pair<Prefix, Ipv4>> by_network;

    static Gateways read(const Value& value);
    [[nodiscard]] Value write() const;
};

/// {"10.0.1.2": "02:00:5e:10:00:01"}
struct FixedNeighbours {
    std::map<Ipv4, MacAddress> macs;

    static FixedNeighbours read(const Value& value);
    [[nodiscard]] Value write() const;
};

/// {"10.0.1.2": {"rate": "1 Gb/s", "depth": 4096}}
struct FixedQueues {
    struct Limits {
        std::optional<Rate> rate;
        std::optional<std::uint32_t> depth;
    };

    std::map<Ipv4, Limits> by_destination;

    static FixedQueues read(const Value& value);
    [[nodiscard]] Value write() const;
};

/// The settings of a switch that have nothing to do with its devices.
struct FabricSettings {
    static constexpr std::size_t most_ports = 32;
    static constexpr std::uint32_t deepest = 1U << 24U;

    std::vector<SwitchPort> ports;
    Gateways routes;
    FixedNeighbours neighbours;
    FixedQueues destinations;
    std::uint32_t spare_queues = 4;
    std::uint32_t depth = 16384;
    Rate rate;
    Size rate_burst{64U << 10U};
    Duration release_after = std::chrono::seconds{1};
    Size data_size{256};
    std::vector<std::uint16_t> control_ports;

    /// Refuses what does not fit together. The rest is for settings that have passed.
    void check(const Planner& planner) const;
    /// The port on whose network that host is.
    [[nodiscard]] std::optional<std::uint32_t> port_of(Ipv4 host) const;
    /// The ports' own networks, and then `routes`.
    [[nodiscard]] std::vector<Route> all_routes() const;
};

template <>
struct SettingType<SwitchPort> : SelfDescribing<SwitchPort> {
    static std::string name() { return "switch port"; }
};

template <>
struct SettingType<Gateways> : SelfDescribing<Gateways> {
    static std::string name() { return "gateways by network"; }
};

template <>
struct SettingType<FixedNeighbours> : SelfDescribing<FixedNeighbours> {
    static std::string name() { return "MAC addresses by address"; }
};

template <>
struct SettingType<FixedQueues> : SelfDescribing<FixedQueues> {
    static std::string name() { return "queues by address"; }
};

}  // namespace daqling
