#pragma once

#include <bit>

#include "daqling_core/module/module.hpp"
#include "daqling_core/platform/memory.hpp"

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
    /// No setting: what a module that queues frames needs, beside the buffers of this device.
    std::uint64_t queued_buffers = 0;

    static constexpr std::uint16_t longest_burst = 512;
    /// For the direction that it hardly uses.
    static constexpr std::uint16_t few_descriptors = 512;
    static constexpr std::uint32_t cached_buffers = 128;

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

    /// Without its arguments. A PCI address is spelled as sysfs does: once DPDK runs, it finds a card by no other.
    [[nodiscard]] std::string device_name() const {
        std::string name = device.substr(0, device.find(','));
        if (name.find_first_not_of("0123456789abcdefABCDEF:.") != std::string::npos) {
            return name;
        }
        std::ranges::transform(name, name.begin(), [](char each) { return static_cast<char>(std::tolower(each)); });
        return std::ranges::count(name, ':') == 1 ? "0000:" + name : name;
    }
    [[nodiscard]] std::string device_with_arguments() const {
        return device_name() + device.substr(std::min(device.find(','), device.size()));
    }
    [[nodiscard]] bool is_virtual() const { return device.starts_with("net_") || device.starts_with("eth_"); }

    /// The value of one of the device's arguments; empty if it has none such.
    [[nodiscard]] std::string argument(const std::string& key) const {
        const auto at = device.find("," + key + "=");
        const auto begin = at + key.size() + 2;
        return at == std::string::npos ? "" : device.substr(begin, device.find(',', begin) - begin);
    }

    /// Beside the MTU: the link's header and tags, and what some drivers put before a frame.
    [[nodiscard]] std::uint32_t frame_room() const { return static_cast<std::uint32_t>(round_up(mtu + 128U, 1024)); }

    /// A card gets a power of two. With any other number mlx5 rounds up unasked and then lacks buffers, Intel's drivers
    /// receive without vector instructions, and ixgbe may refuse to send.
    [[nodiscard]] std::uint16_t queue_length() const { return is_virtual() ? descriptors : std::bit_ceil(descriptors); }
    /// Drivers with vector instructions receive in eights.
    [[nodiscard]] std::uint16_t receive_burst() const { return static_cast<std::uint16_t>(burst / 8 * 8); }

    [[nodiscard]] std::uint32_t buffers_for(std::uint32_t queue_count, std::uint32_t both_ways) const {
        // Each queue may have a thread with a cache, which DPDK lets grow by half.
        return queue_count * (both_ways + burst) + (queue_count + 2) * 2 * cached_buffers;
    }

    [[nodiscard]] std::uint64_t all_buffers() const {
        return buffers_for(queues, queue_length() + few_descriptors) + queued_buffers;
    }

    /// What DPDK takes, with room for its own tables.
    [[nodiscard]] std::uint64_t needed_bytes() const {
        const std::uint64_t pool = all_buffers() * (frame_room() + 512);
        return pool + pool / 4 + (32U << 20U);
    }

    /// What it takes without huge pages, where it cannot grow.
    [[nodiscard]] std::uint64_t fixed_bytes() const {
        return memory.value_or(Size{std::max<std::uint64_t>(512U << 20U, 2 * needed_bytes())}).bytes;
    }

    /// `setting` is the one in which the user has named it.
    void check_device(const Planner& planner, std::string_view setting) const {
        if (!is_virtual() && device_name().find(':') == std::string::npos) {
            planner.refuse(setting, R"(needs a "device" such as "0000:3b:00.0" or "net_af_packet0,iface=NAME", not {})",
                           Value{device}.brief());
        }
    }

    void plan_device(Planner& planner) const {
        check_device(planner, "device");
        const std::string name = device_name();
        if (!is_virtual()) {
            planner.use_card(name);
        } else if (!name.starts_with("net_tap")) {  // That one makes its interface.
            planner.use_card(argument("iface"));
        }
        const Value needed = Value::object({{"huge", needed_bytes()}, {"plain", fixed_bytes()}});
        planner.set_findings(Value::object({{"memory", needed}}));
    }
};

}  // namespace daqling
