#pragma once

#include <cstdint>
#include <optional>

namespace daqling {

/// While it lives, the pages that this thread is first to touch come from one NUMA node, as long as that has any.
/// It does nothing without a node, where NUMA calls are forbidden, or under a policy such as `numactl` sets.
class PreferredNode {
public:
    explicit PreferredNode(std::optional<std::uint32_t> node);
    PreferredNode(const PreferredNode&) = delete;
    PreferredNode& operator=(const PreferredNode&) = delete;
    ~PreferredNode();

private:
    bool in_force_ = false;
};

}  // namespace daqling
