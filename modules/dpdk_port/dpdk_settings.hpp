#pragma once

#include "daqling_core/module/module.hpp"

namespace daqling {

/// The settings of a module that uses a DPDK device.
struct DpdkSettings {
    std::string device;
    std::uint16_t queues = 1;
    std::uint16_t descriptors = 4096;
    std::uint16_t burst = 32;
    std::uint16_t mtu = 9000;
    std::optional<bool> huge_pages;
    std::optional<Size> memory;
    std::vector<std::string> eal;

    static constexpr std::uint16_t longest_burst = 512;

    template <typename Settings>
    static void describe_device(Description<Settings>& module) {
        module
            .setting("device", &DpdkSettings::device,
                     R"(A PCI address, or a virtual device such as "net_memif0,role=server".)")
            .required();
    }

    template <typename Settings>
    static void describe_tuning(Description<Settings>& module) {
        module.setting("queues", &DpdkSettings::queues, "Of the device.").at_least(1).at_most(256);
        module.setting("descriptors", &DpdkSettings::descriptors, "The frames that a queue holds, if the device can.")
            .at_least(128)
            .at_most(32768);
        module.setting("burst", &DpdkSettings::burst, "The most frames to move in one call.")
            .at_least(8)
            .at_most(longest_burst);
        module.setting("mtu", &DpdkSettings::mtu, "The longest IP packet in one frame.").at_least(576).at_most(16000);
        module.setting("huge_pages", &DpdkSettings::huge_pages, R"(Whether to use them. "auto": if enough are free.)")
            .or_word("auto");
        module
            .setting("memory", &DpdkSettings::memory,
                     "Without huge pages: for all DPDK modules of its process. Without it, at least 512 MiB.")
            .at_least(32U << 20U)
            .at_most(0x1p40);
        module.setting("eal", &DpdkSettings::eal, R"(Further arguments for DPDK, such as ["--iova-mode=pa"].)");
    }

    /// Without its arguments.
    [[nodiscard]] std::string device_name() const { return device.substr(0, device.find(',')); }
    [[nodiscard]] bool is_virtual() const { return device.starts_with("net_") || device.starts_with("eth_"); }

    void plan_device(Planner& planner) const {
        const std::string name = device_name();
        if (!is_virtual() && name.find(':') == std::string::npos) {
            planner.refuse("device",
                           R"(needs a "device" such as "0000:3b:00.0" or "net_af_packet0,iface=NAME", not {})",
                           Value{device}.brief());
        }
        if (!is_virtual()) {
            planner.use_card(name.find(':') == name.rfind(':') ? "0000:" + name : name);
        }
    }
};

}  // namespace daqling
