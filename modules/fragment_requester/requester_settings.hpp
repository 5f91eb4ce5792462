#pragma once

#include "daqling_core/module/module.hpp"
#include "modules/fragment_requester/server_entry.hpp"
#include "modules/fragment_requests/messages.hpp"

namespace daqling {

struct RequesterSettings {
    std::vector<ServerEntry> servers;
    PacketFormat format;
    Size max_size{9000};
    std::uint32_t credits = 16;
    std::optional<std::uint32_t> max_in_flight;
    Duration retry_after = std::chrono::milliseconds{100};
    std::uint32_t retries = 50;
    Duration plot_range = std::chrono::milliseconds{20};

    static void describe(Description<RequesterSettings>& module) {
        using Self = RequesterSettings;
        module
            .setting("servers", &Self::servers,
                     R"(Whom to ask for what, such as [{"address": "10.0.0.1", "port": 6007, "sources": [4, 5]}]. )"
                     R"(With "replicas", an entry stands for that many of a fragment_server.)")
            .required();
        module.setting("format", &Self::format, "Of their packets: a preset's name, a JSON file or an object.")
            .required();
        module.setting("max_size", &Self::max_size, "Of a fragment, unless the format has a fixed size.")
            .at_least(1)
            .at_most(largest_requested_bytes);
        module.setting("credits", &Self::credits, "The most events that it collects at a time.")
            .at_least(1)
            .at_most(4096);
        module
            .setting("max_in_flight", &Self::max_in_flight,
                     "The most fragments that one server may owe it. Without it, as many as a socket's buffer holds.")
            .at_least(1);
        module.setting("retry_after", &Self::retry_after, "Ask again for what has not come in this time.")
            .at_least(1e-3)
            .at_most(3600);
        module.setting("retries", &Self::retries, "After so many, the event goes on without that fragment.");
        module
            .setting("plot_range", &Self::plot_range,
                     "Where the plot of collection times ends. Longer ones count in its last bin.")
            .at_least(1e-6);
    }

    [[nodiscard]] std::uint32_t largest_fragment() const {
        return format.fixed_size.value_or(static_cast<std::uint32_t>(max_size.bytes));
    }

    /// Of all servers, in order.
    [[nodiscard]] std::vector<SourceId> sources() const {
        std::vector<SourceId> all;
        for (const auto& server : servers) {
            all.insert(all.end(), server.sources.ids.begin(), server.sources.ids.end());
        }
        std::ranges::sort(all);
        return all;
    }
};

}  // namespace daqling
