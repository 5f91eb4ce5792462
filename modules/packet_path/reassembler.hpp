#pragma once

#include <functional>
#include <list>
#include <map>
#include <vector>

#include "daqling_core/platform/clock.hpp"
#include "modules/packet_path/frames.hpp"

namespace daqling {

/// Puts fragmented IP packets together again, in bounded memory.
class Reassembler {
public:
    /// Gets each packet once: whole, or `cut` with as much of its beginning as there is.
    using Deliver = std::function<void(const IpPacket&)>;

    explicit Reassembler(Deliver deliver) : deliver_{std::move(deliver)} {}

    /// Takes a fragment, or a whole packet. `now` is the time of its capture.
    void add(const IpPacket& packet, Duration now);
    /// Gives up on all that is incomplete.
    void finish();

private:
    struct Partial {
        IpPacket packet;
        Duration began;
        bool delivered = false;  ///< It is kept only so that copies of its fragments begin no other.
        std::optional<std::size_t> length;
        std::vector<std::byte> data;
        std::map<std::size_t, std::size_t> pieces;  ///< Where each begins and ends.

        [[nodiscard]] std::size_t unbroken_length() const;
    };

    void hand_over(Partial& partial);
    void retire_oldest();

    Deliver deliver_;
    std::list<Partial> partials_;  ///< Oldest first.
};

}  // namespace daqling
