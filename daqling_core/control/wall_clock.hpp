#pragma once

#include "daqling_core/platform/clock.hpp"

namespace daqling {

/// Since 1970. For times that go to other processes and hosts, whose steady clocks may differ.
inline double wall_seconds() { return to_seconds(std::chrono::system_clock::now().time_since_epoch()); }

}  // namespace daqling
