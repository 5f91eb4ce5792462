#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace daqling {

/// A physical core.
struct Core {
    std::uint32_t numa_node = 0;
    std::vector<std::uint32_t> cpus;  ///< Its hyperthreads, as the kernel numbers them.
    /// The first of them on which this process may run.
    std::optional<std::uint32_t> usable_cpu;
};

/// The layout of a host's processors.
struct Machine {
    std::vector<Core> cores;

    /// This host, or what HWLOC_SYNTHETIC describes. It has no cores if hwloc can find out nothing.
    static Machine detect();
    /// One that is made up, in hwloc's notation: "pack:2 numa:1 core:4 pu:2".
    static Machine synthetic(const std::string& description);
};

}  // namespace daqling
