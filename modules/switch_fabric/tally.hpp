#pragma once

#include <array>
#include <cstdint>

namespace daqling {

/// What a switch counts. Each frame that is `received` ends in one of the counts from `forwarded` to `unsent`.
enum class Count : std::uint8_t {
    received,
    forwarded,
    arp,
    ignored,
    dropped,
    unroutable,
    unresolved,
    expired,
    malformed,
    too_long,
    unsent,
    bypassed,
    shared,
    bindings,
    releases,
};

class Tally {
public:
    std::uint64_t& operator[](Count count) { return counts_[static_cast<std::size_t>(count)]; }
    std::uint64_t operator[](Count count) const { return counts_[static_cast<std::size_t>(count)]; }

    Tally& operator+=(const Tally& other) {
        for (std::size_t index = 0; index < counts_.size(); ++index) {
            counts_[index] += other.counts_[index];
        }
        return *this;
    }

private:
    std::array<std::uint64_t, static_cast<std::size_t>(Count::releases) + 1> counts_{};
};

}  // namespace daqling
