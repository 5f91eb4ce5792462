#pragma once

#include <algorithm>
#include <cmath>

#include "daqling_core/module/setting_types.hpp"

namespace daqling {

/// A span of data time that may be negative: -200, or "-3us".
struct DataShift {
    DataSpan span;
    bool backwards = false;

    static DataShift read(const Value& value) {
        const std::string text = value.is_text() ? value.as_text() : value.dump();
        if (!text.starts_with('-')) {
            return {DataSpan::read(value)};
        }
        Value size{text.substr(1)};
        if (value.is_number()) {
            size = std::uint64_t{0} - static_cast<std::uint64_t>(value.as_integer<std::int64_t>());
        }
        size.place = value.place;
        return {DataSpan::read(size), true};
    }

    [[nodiscard]] Value write() const {
        Value size = span.write();
        if (!backwards) {
            return size;
        }
        return size.is_text() ? Value{"-" + size.as_text()}
                              : Value{static_cast<std::int64_t>(std::uint64_t{0} - size.as_integer<std::uint64_t>())};
    }
};

template <>
struct SettingType<DataShift> : SelfDescribing<DataShift> {
    static std::string name() { return "data time"; }
};

/// Turns a board's timestamps into the detector's. It counts in integers, as a double would round a time since 1970.
class BoardClock {
public:
    BoardClock(double board_hz, double detector_hz, DataShift offset)
        : board_millihertz_{millihertz(board_hz)},
          detector_millihertz_{millihertz(detector_hz)},
          offset_{offset.backwards ? -Wide{offset.span.ticks(detector_hz)} : Wide{offset.span.ticks(detector_hz)}} {}

    /// Rounded down. Empty if that is before the detector's time 0.
    [[nodiscard]] std::optional<Ticks> convert(Ticks time) const {
        const Wide converted = Wide{scale(time)} + offset_;
        return converted < 0 ? std::nullopt : std::optional{clamp(converted)};
    }

    /// The same for a span, which has no offset.
    [[nodiscard]] Ticks scale(Ticks span) const { return clamp(Wide{span} * detector_millihertz_ / board_millihertz_); }

private:
    __extension__ using Wide = __int128;

    static Wide millihertz(double hertz) { return std::llround(std::clamp(hertz * 1000, 1.0, 0x1p62)); }
    static Ticks clamp(Wide time) { return static_cast<Ticks>(std::min(time, Wide{end_of_time - 1})); }

    Wide board_millihertz_;
    Wide detector_millihertz_;
    Wide offset_;
};

}  // namespace daqling
