#pragma once

#include <string>

#include "modules/packet_path/device.hpp"

// What the kernel knows of a network interface.

namespace daqling {

/// Throws if there is none of that name.
unsigned interface_index(const std::string& name);
std::uint32_t interface_mtu(const std::string& name);
/// Whether it is up, and so is the other end of its cable.
bool has_link(const std::string& name);
/// 1 if it does not say, or does not exist.
std::uint32_t receive_queues(const std::string& name);
/// The one by which packets go there. Empty if there is no route.
std::string interface_towards(const Endpoint& destination);
/// Whether it hands a train of datagrams to another part of this host without cutting it.
bool passes_trains_on(const std::string& name);

/// Sets the counter `link_up`, and keeps an alarm raised while a link that `is_expected` is down.
void show_link(Context& context, std::string_view card, bool is_up, bool is_expected);

/// Follows what the card behind an interface says that it has lost, of all its traffic.
class CardDrops {
public:
    /// With an empty name, nothing is ever lost.
    explicit CardDrops(std::string interface) : interface_{std::move(interface)} {}

    /// Since the last call.
    Drops take();

private:
    std::string interface_;
    // These wrap, as the kernel's do.
    std::uint32_t missed_ = 0;
    std::uint32_t damaged_ = 0;
    std::uint32_t discarded_ = 0;
};

}  // namespace daqling
