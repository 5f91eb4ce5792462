#pragma once

#include "modules/dpdk_port/dpdk_settings.hpp"
#include "modules/switch_fabric/fabric.hpp"

namespace daqling {

struct SwitchSettings : FabricSettings, DpdkSettings {
    // Every place in a queue has room for the MTU, so jumbo frames must be asked for.
    SwitchSettings() { mtu = 1500; }

    std::uint32_t receive_workers = 1;
    std::uint32_t transmit_workers = 1;
    Duration idle_sleep = std::chrono::microseconds{100};
    bool busy_poll = false;

    /// For the device of one port. Its `all_buffers` are those of the whole switch.
    [[nodiscard]] DpdkSettings device_of(const SwitchPort& port) const {
        DpdkSettings own = *this;
        own.device = port.device;
        const std::uint64_t in_devices =
            ports.size() * (std::uint64_t{queues} + 1) * (std::bit_ceil(descriptors) + burst);
        const std::uint64_t in_caches = std::uint64_t{receive_workers + transmit_workers + 2} * 2 * cached_buffers;
        own.queued_buffers = Fabric::most_frames(*this) + in_devices + in_caches;
        return own;
    }
};

}  // namespace daqling
