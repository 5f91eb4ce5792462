#pragma once

#include "daqling_core/config/diagnostics.hpp"
#include "modules/packet_path/endpoint.hpp"

namespace daqling {

/// Whom to ask for some sources: one server, or the replicas of one, which have the sources in turn.
struct ServerEntry {
    Endpoint endpoint{IpAddress::read("127.0.0.1")};
    SourceList sources;
    std::uint32_t replicas = 1;

    static ServerEntry read(const Value& value) {
        require_known_keys(value, {"address", "port", "sources", "replicas"});
        if (value.find("port") == nullptr || value.find("sources") == nullptr) {
            throw Invalid{value.place, R"(needs a "port" and "sources" for each server)"};
        }
        ServerEntry entry;
        for (const auto& [key, member] : value.as_object()) {
            try {
                if (key == "address") {
                    entry.endpoint.address = IpAddress::read(member);
                } else if (key == "port") {
                    entry.endpoint.port = member.as_integer<std::uint16_t>(1);
                } else if (key == "sources") {
                    entry.sources = SourceList::read(member);
                } else {
                    entry.replicas = member.as_integer<std::uint16_t>(1);
                }
            } catch (const Invalid& invalid) {
                throw Invalid{invalid.place(), R"(> "{}" {})", key, invalid.what()};
            }
        }
        if (entry.sources.ids.size() < entry.replicas) {
            throw Invalid{value.place, "needs at least one source for each server and replica"};
        }
        if (!std::in_range<std::uint16_t>(entry.endpoint.port + entry.replicas - 1)) {
            throw Invalid{value.place, R"(has a "port" that leaves no room for {} replicas)", entry.replicas};
        }
        return entry;
    }

    [[nodiscard]] Value write() const {
        return Value::object({{"address", endpoint.address.write()},
                              {"port", std::uint32_t{endpoint.port}},
                              {"sources", sources.write()},
                              {"replicas", replicas}});
    }
};

template <>
struct SettingType<ServerEntry> : SelfDescribing<ServerEntry> {
    static std::string name() { return "servers"; }
};

}  // namespace daqling
