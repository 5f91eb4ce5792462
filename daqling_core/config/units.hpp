#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>

#include "daqling_core/config/value.hpp"
#include "daqling_core/platform/clock.hpp"

// Quantities as users write them: a bare number, or text with a unit. `read` throws `Invalid`.

namespace daqling {

/// A number of bytes: 4096, "64 kB" or "4GiB".
struct Size {
    std::uint64_t bytes = 0;

    static Size read(const Value& value);
    [[nodiscard]] Value write() const { return bytes; }
    /// Such as "1.5 GiB".
    [[nodiscard]] std::string text() const;
};

/// Records a second (30000, "30kHz"), bytes a second ("10 Gb/s", "1 GB/s"), or "max".
struct Rate {
    double per_second = std::numeric_limits<double>::infinity();
    bool of_bytes = false;

    static Rate read(const Value& value);
    [[nodiscard]] Value write() const;
    [[nodiscard]] bool is_max() const { return per_second == std::numeric_limits<double>::infinity(); }
    [[nodiscard]] double records_per_second(std::uint64_t record_bytes) const {
        return of_bytes ? per_second / static_cast<double>(record_bytes) : per_second;
    }
};

/// A span of data time: a number of ticks, or a duration ("2us") that the stream's clock turns into ticks.
class DataSpan {
public:
    constexpr DataSpan(std::uint64_t ticks = 0) : ticks_{ticks} {}
    constexpr explicit DataSpan(Duration duration) : seconds_{to_seconds(duration)} {}

    static DataSpan read(const Value& value);
    [[nodiscard]] Value write() const;
    /// A duration is rounded to the nearest tick.
    [[nodiscard]] std::uint64_t ticks(double clock_hz) const;

private:
    std::uint64_t ticks_ = 0;
    std::optional<double> seconds_;
};

/// A span of wall time: seconds, or a duration ("500ms", "2 min").
Duration read_duration(const Value& value);

}  // namespace daqling
