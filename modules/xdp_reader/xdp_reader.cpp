#include <bit>
#include <set>

#include "modules/xdp_reader/xdp_device.hpp"

namespace daqling {
namespace {

/// Receives UDP datagrams through AF_XDP, on an interface that goes on serving the kernel.
class XdpReader : public LiveReader {
public:
    using Settings = XdpSettings;
    using Resource = XdpDevice;

    static void describe(Description<Settings>& module) {
        module.summary("Receives UDP datagrams through AF_XDP, and leaves all other traffic to the kernel.");
        module.setting("interface", &Settings::interface, "As `ip link` names it.").required();
        LiveSettings::describe(module);
        module.setting("queues", &Settings::queues, "The card's queues to read. Without it, all.");
        module.setting("workers", &Settings::workers, "Threads, which share out the queues. Without it, one for each.")
            .at_least(1)
            .at_most(max_workers);
        module.setting("descriptors", &Settings::descriptors, "Buffers of 4 KiB for each queue: a power of two.")
            .at_least(128)
            .at_most(1U << 20U);
        module.setting("mode", &Settings::mode, R"("auto" takes the first of the others that works.)")
            .one_of({"auto", "zero_copy", "copy", "generic"});
        module.setting("verify_checksums", &Settings::verify_checksums,
                       "Take a datagram with a wrong IP or UDP checksum as malformed.");
    }

    static void plan(const Settings& settings, Planner& planner) {
        const std::set<std::uint32_t> queues{settings.queues.begin(), settings.queues.end()};
        if (queues.size() != settings.queues.size() || queues.lower_bound(XdpFilter::most_queues) != queues.end()) {
            planner.refuse("queues", R"(needs "queues" below {}, each once)", XdpFilter::most_queues);
        }
        if (!std::has_single_bit(settings.descriptors)) {
            planner.refuse("descriptors", R"(needs "descriptors" to be a power of two, such as {})",
                           std::bit_ceil(settings.descriptors));
        }
        const auto count =
            queues.empty() ? receive_queues(settings.interface) : static_cast<std::uint32_t>(queues.size());
        settings.plan_fragments(planner, true);
        planner.set_workers(std::min(count, settings.workers.value_or(max_workers)));
        planner.use_card(settings.interface);
    }

    XdpReader(const Settings& settings, Context& context)
        : LiveReader{settings, context, context.resource<Resource>()} {}
};

}  // namespace
}  // namespace daqling

DAQLING_MODULE(daqling::XdpReader, "xdp_reader")
