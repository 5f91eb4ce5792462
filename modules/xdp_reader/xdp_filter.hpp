#pragma once

#include <memory>
#include <string>

#include "daqling_core/platform/file.hpp"
#include "modules/packet_path/endpoint.hpp"

struct bpf_object;

namespace daqling {

/// `filter.bpf.c` in the kernel. Only descriptors hold it there, so it goes with its process, however that ends.
class XdpFilter {
public:
    static constexpr std::uint32_t most_queues = 1024;

    explicit XdpFilter(const Ports& ports);

    /// In the driver, or else generically: behind the kernel's first work on a frame. Returns 0, or an `errno`.
    [[nodiscard]] int attach(unsigned interface, bool in_driver);
    void serve(std::uint32_t queue, int socket) const;
    /// How many frames it has dropped because their queue has no socket.
    [[nodiscard]] std::uint64_t unserved() const;

private:
    [[nodiscard]] int map(const char* name) const;

    std::unique_ptr<bpf_object, void (*)(bpf_object*)> object_;
    File link_;
};

/// What to say when the kernel refuses for want of rights.
inline constexpr std::string_view xdp_rights =
    "It needs root, or the capabilities net_raw, net_admin, bpf and ipc_lock. `daq doctor` shows how to get them";

}  // namespace daqling
