#pragma once

#include <cstdint>
#include <optional>

#include "modules/emulator/faults.hpp"

namespace daqling {

/// Decides what befalls each packet of one source. Random faults fall only where a reader can count them exactly.
class FaultSchedule {
public:
    /// Clean packets on either side of a random fault. It takes two for a reader to believe a jump.
    static constexpr std::uint64_t margin = 2;

    struct Settings {
        std::uint64_t seed = 1;
        SourceId source = 0;
        std::uint64_t count = 0;  ///< Of the source's packets, with those that are withheld.
        std::uint32_t packet_bytes = 0;
    };

    struct Fate {
        std::optional<Fault> fault;
        std::uint64_t counter = 0;  ///< For the packet's header.
        std::uint32_t bytes = 0;    ///< That are sent of it.
    };

    /// `faults` must outlive it.
    FaultSchedule(const Faults& faults, const PacketFormat& format, const Settings& settings);

    /// For the next packet.
    Fate next();
    /// Ends a silence, and lets no more faults fall. After `margin` more packets, a reader has seen them all.
    void calm() { calm_ = true; }

private:
    std::optional<Fault> choose();
    /// Also moves `next_listed_` past this packet.
    std::optional<Fault> listed();
    [[nodiscard]] std::optional<Fault> drawn() const;
    /// The packets that a fault takes up.
    [[nodiscard]] std::uint64_t length_of(Fault fault) const;
    [[nodiscard]] bool reset_would_show() const;
    [[nodiscard]] std::uint64_t random_bits() const;

    const Faults& faults_;
    Settings settings_;
    std::uint64_t key_;
    std::uint64_t counter_range_;
    bool has_span_;
    bool calm_ = false;
    std::uint64_t sequence_ = 0;
    std::uint64_t counter_ = 0;
    std::uint64_t next_listed_ = 0;
    std::uint64_t silent_until_ = 0;
    std::uint64_t clean_until_ = margin;
};

}  // namespace daqling
