#include "modules/dpdk_reader/dpdk_device.hpp"

namespace daqling {
namespace {

/// Receives UDP datagrams from a card that it has to itself.
class DpdkReader : public LiveReader {
public:
    using Settings = DpdkReaderSettings;
    using Resource = DpdkDevice;

    static void describe(Description<Settings>& module) {
        module.summary("Receives UDP datagrams through DPDK.");
        DpdkSettings::describe_device(module);
        module.setting("address", &Settings::address, "The card's IPv4 address, for which it answers ARP.");
        LiveSettings::describe(module);
        DpdkSettings::describe_tuning(module);
        module.setting("workers", &Settings::workers, "Threads, which share out the queues. Without it, one for each.")
            .at_least(1)
            .at_most(max_workers);
        module.setting(
            "steer", &Settings::steer,
            R"(IPv4 addresses of boards, to be dealt to the queues in turn. Without it, those of "senders".)");
        module.setting("idle_sleep", &Settings::idle_sleep, "How long a worker sleeps when its queues are empty.")
            .at_most(0.1);
        module.setting("promiscuous", &Settings::promiscuous, "Also take frames for other MAC addresses.");
        module.setting("verify_checksums", &Settings::verify_checksums,
                       "Take a datagram with a wrong IP or UDP checksum as malformed.");
    }

    static void plan(const Settings& settings, Planner& planner) {
        if (settings.address && !settings.address->is_v4()) {
            planner.refuse("address", R"(needs an IPv4 "address": it does not answer IPv6's neighbour discovery)");
        }
        if (!std::ranges::all_of(settings.steer, &IpAddress::is_v4)) {
            planner.refuse("steer", R"(can "steer" only by IPv4 addresses)");
        }
        if (!settings.argument("rx_pcap").empty()) {
            planner.refuse("device", "would have read its capture before the run begins. Use a pcap_reader");
        }
        settings.plan_device(planner);
        settings.plan_fragments(planner, true);
        planner.set_workers(std::min<std::uint32_t>(settings.queues, settings.workers.value_or(max_workers)));
    }

    DpdkReader(const Settings& settings, Context& context)
        : LiveReader{settings, context, context.resource<Resource>()} {}
};

}  // namespace
}  // namespace daqling

DAQLING_MODULE(daqling::DpdkReader, "dpdk_reader")
