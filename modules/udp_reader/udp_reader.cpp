#include "daqling_core/platform/card.hpp"
#include "modules/packet_path/interface.hpp"
#include "modules/packet_path/live_reader.hpp"
#include "modules/udp_reader/udp_port.hpp"
#include "modules/udp_reader/udp_receiver.hpp"

namespace daqling {
namespace {

struct UdpSettings : LiveSettings {
    IpAddress address = IpAddress::read("127.0.0.1");
    std::string interface;
    std::optional<Size> socket_buffer;
    std::uint32_t workers = 1;
};

class UdpSockets : public Device {
public:
    explicit UdpSockets(const UdpSettings& settings)
        : asked_{settings.socket_buffer.value_or(Size{32U << 20U})},
          card_{settings.interface.empty() ? interface_with_address(settings.address.text()).value_or("")
                                           : settings.interface} {
        const bool shared = settings.workers > settings.port.numbers.size();
        for (const auto number : settings.port.numbers) {
            const Endpoint endpoint{settings.address, number};
            if (shared) {
                // Sharing would also let it in beside another reader of this user, and take some of that one's packets.
                const UdpPort alone{endpoint, {settings.interface}};
            }
            for (std::uint32_t copy = 0; copy < (shared ? settings.workers : 1); ++copy) {
                ports_.emplace_back(endpoint,
                                    UdpPort::Options{settings.interface, asked_.bytes, shared, settings.busy_poll});
            }
        }
    }

    std::uint64_t begin_run(Context& context) override {
        const Size granted{ports_.front().buffer_bytes()};
        context.counter("socket_buffer").set(granted.bytes);
        if (granted.bytes < asked_.bytes) {
            context.report(
                Effect::none,
                fmt::format(
                    "asked for a socket buffer of {}, and was granted {}. To allow it: sysctl -w net.core.rmem_max={}",
                    asked_.text(), granted.text(), asked_.bytes));
        }
        return 0;
    }

    std::unique_ptr<Receiver> receiver(std::size_t worker, std::size_t workers, Burst& burst) override {
        std::vector<int> sockets;
        for (std::size_t index = worker; index < ports_.size(); index += workers) {
            sockets.push_back(ports_[index].descriptor());
        }
        return std::make_unique<UdpReceiver>(sockets, burst);
    }

    Drops new_drops() override {
        Drops drops = card_.take();
        for (auto& port : ports_) {
            drops.kernel += port.new_drops();
        }
        return drops;
    }

    [[nodiscard]] std::string_view buffer_setting() const override { return "socket_buffer"; }
    [[nodiscard]] bool has_deep_buffers() const override { return ports_.front().buffer_bytes() >= 16U << 20U; }
    [[nodiscard]] bool drops_trains() const override { return true; }

private:
    Size asked_;
    CardDrops card_;
    std::vector<UdpPort> ports_;
};

/// Receives UDP datagrams through the kernel's sockets.
class UdpReader : public LiveReader {
public:
    using Settings = UdpSettings;
    using Resource = UdpSockets;

    static void describe(Description<Settings>& module) {
        module.summary("Receives UDP datagrams through sockets.");
        module.setting("address", &Settings::address,
                       R"(This host's address to listen on, "0.0.0.0" or "::" for all, or a multicast group.)");
        LiveSettings::describe(module);
        module.setting("interface", &Settings::interface,
                       "For a multicast group or a link-local address: the interface that it is on.");
        module
            .setting("socket_buffer", &Settings::socket_buffer,
                     "For each socket. Without it, as much as is granted of 32 MiB.")
            .at_least(4096)
            .at_most(1e9);
        module
            .setting("workers", &Settings::workers,
                     "Threads. They share out the ports or, if those are fewer, the senders.")
            .at_least(1)
            .at_most(max_workers);
    }

    static void plan(const Settings& settings, Planner& planner) {
        if (settings.address.is_multicast() && settings.interface.empty()) {
            planner.refuse("address", R"(needs an "interface" on which to join its multicast group)");
        }
        if (settings.address.is_multicast() && settings.workers > settings.port.numbers.size()) {
            planner.refuse("workers",
                           R"(cannot have more "workers" than ports: each would get all of a group's packets)");
        }
        settings.plan_fragments(planner, true);
        planner.set_workers(settings.workers);
        planner.use_card(settings.interface.empty() ? settings.address.text() : settings.interface);
    }

    UdpReader(const Settings& settings, Context& context)
        : LiveReader{settings, context, context.resource<Resource>()} {}
};

}  // namespace
}  // namespace daqling

DAQLING_MODULE(daqling::UdpReader, "udp_reader")
