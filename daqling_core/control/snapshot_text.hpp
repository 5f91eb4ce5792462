#pragma once

// A module's gauges, as they travel from its host. The layout is short rather than readable, and the same version is
// at both ends.

#include "daqling_core/control/site.hpp"

namespace daqling {

struct ModuleReading {
    ModuleSnapshot snapshot;
    RingLevels levels;

    /// The times of alarms are moved by `-clock_offset`, onto the reader's clock.
    static ModuleReading read(const Value& value, Duration clock_offset);
    [[nodiscard]] Value write() const;
};

}  // namespace daqling
