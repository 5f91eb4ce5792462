#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "daqling_core/config/value.hpp"
#include "daqling_core/record/record.hpp"

namespace daqling {

/// The most room that some data time of a stream takes in a ring. Its three parts add up.
struct DataVolume {
    double bytes_per_tick = 0;
    /// For data that come in bursts: at index k, the most bytes between two neighbouring multiples of 2^k ticks.
    std::vector<std::uint64_t> peak_bytes;
    /// Whatever the time, such as for records that come out of order.
    std::uint64_t extra_bytes = 0;

    [[nodiscard]] double bytes_in(Ticks ticks) const;
    DataVolume& operator+=(const DataVolume& other);

    static DataVolume read(const Value& value);
    [[nodiscard]] Value write() const;
};

/// Measures `DataVolume::peak_bytes` on the records of one source, in constant memory.
class PeakMeter {
public:
    void add(Ticks time, std::uint64_t bytes);
    [[nodiscard]] DataVolume finish();

private:
    static constexpr std::size_t levels = 65;

    /// Ends the current interval of each level below `level`, and counts it towards the one above.
    void close_below(std::size_t level);

    Ticks last_time_ = 0;
    std::array<std::uint64_t, levels + 1> current_{};
    std::array<std::uint64_t, levels> peak_{};
};

}  // namespace daqling
