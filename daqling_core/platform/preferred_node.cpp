#include "daqling_core/platform/preferred_node.hpp"

#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

namespace daqling {

PreferredNode::PreferredNode(std::optional<std::uint32_t> node) {
    constexpr std::size_t most_nodes = 1024;
    int policy = MPOL_DEFAULT;
    if (!node || *node >= most_nodes || ::syscall(SYS_get_mempolicy, &policy, nullptr, 0UL, nullptr, 0UL) != 0 ||
        policy != MPOL_DEFAULT) {
        return;
    }
    std::array<std::uint64_t, most_nodes / 64> mask{};
    mask.at(*node / 64) = std::uint64_t{1} << (*node % 64);
    // The kernel reads one bit fewer than it is told.
    in_force_ = ::syscall(SYS_set_mempolicy, MPOL_PREFERRED, mask.data(), most_nodes + 1) == 0;
}

PreferredNode::~PreferredNode() {
    if (in_force_) {
        ::syscall(SYS_set_mempolicy, MPOL_DEFAULT, nullptr, 0UL);
    }
}

}  // namespace daqling
