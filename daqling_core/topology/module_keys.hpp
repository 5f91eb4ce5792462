#pragma once

#include <string>
#include <vector>

namespace daqling {

/// The keys of a module in a topology.
inline std::vector<std::string> module_keys() {
    return {"type", "settings", "inputs",     "process", "host",        "depends_on", "ring",
            "cpus", "replicas", "on_failure", "enabled", "description", "inline",     "max_restarts"};
}

}  // namespace daqling
