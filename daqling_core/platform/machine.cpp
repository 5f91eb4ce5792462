#include "daqling_core/platform/machine.hpp"

#include <hwloc.h>

#include <algorithm>
#include <memory>

#include "daqling_core/platform/error.hpp"
#include "daqling_core/platform/thread.hpp"

namespace daqling {
namespace {

using Hwloc = std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)>;

Hwloc make_hwloc() {
    hwloc_topology_t topology = nullptr;
    if (hwloc_topology_init(&topology) != 0) {
        throw Error{"cannot examine this host's cores: {}", system_message()};
    }
    // Caches and distances take most of the time to discover. Cores that are not ours may still be listed by hand.
    hwloc_topology_set_cache_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_NONE);
    hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED |
                                           HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING | HWLOC_TOPOLOGY_FLAG_NO_DISTANCES);
    return {topology, &hwloc_topology_destroy};
}

Machine load_machine(const Hwloc& hwloc) {
    Machine machine;
    if (hwloc_topology_load(hwloc.get()) != 0) {
        return machine;
    }
    const bool is_made_up = hwloc_topology_is_thissystem(hwloc.get()) == 0;
    const auto allowed = allowed_cpus();
    const int depth = hwloc_get_type_or_below_depth(hwloc.get(), HWLOC_OBJ_CORE);
    for (unsigned index = 0; index < hwloc_get_nbobjs_by_depth(hwloc.get(), depth); ++index) {
        const hwloc_obj* found = hwloc_get_obj_by_depth(hwloc.get(), depth, index);
        Core& core = machine.cores.emplace_back();
        core.numa_node = static_cast<std::uint32_t>(std::max(0, hwloc_bitmap_first(found->nodeset)));
        for (int bit = hwloc_bitmap_first(found->cpuset); bit >= 0; bit = hwloc_bitmap_next(found->cpuset, bit)) {
            const auto cpu = core.cpus.emplace_back(static_cast<std::uint32_t>(bit));
            if (!core.usable_cpu && (is_made_up || std::ranges::binary_search(allowed, cpu))) {
                core.usable_cpu = cpu;
            }
        }
    }
    return machine;
}

}  // namespace

Machine Machine::detect() { return load_machine(make_hwloc()); }

Machine Machine::synthetic(const std::string& description) {
    const Hwloc hwloc = make_hwloc();
    if (hwloc_topology_set_synthetic(hwloc.get(), description.c_str()) != 0) {
        throw Error{R"(hwloc does not understand the machine "{}")", description};
    }
    return load_machine(hwloc);
}

}  // namespace daqling
