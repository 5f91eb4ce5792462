#pragma once

#include <unordered_map>
#include <vector>

#include "modules/packet_path/arp.hpp"
#include "modules/switch_fabric/prefix.hpp"

namespace daqling {

/// The MAC addresses on one port's network, and the ARP that finds them.
class Neighbours {
public:
    static constexpr std::size_t most_neighbours = 4096;
    static constexpr Duration between_questions = std::chrono::milliseconds{200};
    static constexpr std::uint32_t most_questions = 15;
    /// An address that is in use is asked for again after this, and used meanwhile.
    static constexpr Duration trusted_for = std::chrono::seconds{30};

    /// `own` and `mac` are the port's.
    Neighbours(Prefix own, MacAddress mac) : own_{own}, mac_{mac} {}

    /// One that is never asked for, and that ARP cannot change.
    void fix(Ipv4 address, MacAddress mac) { entries_[address] = {.mac = mac, .is_fixed = true}; }

    enum class Standing : std::uint8_t { known, sought, no_room };
    /// Says that a packet is to go there.
    Standing want(Ipv4 address);
    /// Null while it is not known.
    [[nodiscard]] const MacAddress* find(Ipv4 address) const;

    /// Returns whether its sender was being sought.
    bool hear(const Arp& message, Clock::time_point now);
    /// Asks what is due. Returns the addresses that it has given up on.
    std::vector<Ipv4> tick(Clock::time_point now);
    /// The questions and answers that are to be sent.
    std::vector<Arp> take_messages() { return std::exchange(messages_, {}); }

private:
    struct Entry {
        std::optional<MacAddress> mac;
        bool is_fixed = false;
        bool is_wanted = false;
        std::uint32_t questions = 0;
        Clock::time_point next_question = Clock::time_point::min();
    };

    Prefix own_;
    MacAddress mac_;
    std::unordered_map<Ipv4, Entry> entries_;
    std::vector<Arp> messages_;
    Clock::time_point next_tick_ = Clock::time_point::min();
};

}  // namespace daqling
