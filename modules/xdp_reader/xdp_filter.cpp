#include "modules/xdp_reader/xdp_filter.hpp"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <linux/if_link.h>

#include "daqling_core/platform/installation.hpp"

namespace daqling {

XdpFilter::XdpFilter(const Ports& ports) : object_{nullptr, ::bpf_object__close} {
    const auto path = installation_prefix() / "share/daqling/filter.bpf.o";
    object_.reset(::bpf_object__open_file(path.c_str(), nullptr));
    if (!object_) {
        throw Error{"cannot read {}: {}", path.string(), system_message()};
    }
    if (const int code = -::bpf_object__load(object_.get()); code != 0) {
        throw Error{"the kernel refused its XDP program: {}. {}", system_message(code),
                    code == EPERM ? xdp_rights : "It needs Linux 5.18 or later"};
    }
    for (const std::uint32_t port : ports.numbers) {
        if (::bpf_map_update_elem(map("ports"), &port, &port, BPF_ANY) != 0) {
            throw Error{"cannot give port {} to its XDP program: {}", port, system_message()};
        }
    }
}

int XdpFilter::map(const char* name) const { return ::bpf_object__find_map_fd_by_name(object_.get(), name); }

int XdpFilter::attach(unsigned interface, bool in_driver) {
    bpf_link_create_opts options{};
    options.sz = sizeof options;
    options.flags = in_driver ? XDP_FLAGS_DRV_MODE : XDP_FLAGS_SKB_MODE;
    const int program = ::bpf_program__fd(::bpf_object__next_program(object_.get(), nullptr));
    const int link = ::bpf_link_create(program, static_cast<int>(interface), BPF_XDP, &options);
    if (link < 0) {
        return -link;
    }
    link_ = File::adopt(link, "XDP link");
    return 0;
}

void XdpFilter::serve(std::uint32_t queue, int socket) const {
    if (::bpf_map_update_elem(map("sockets"), &queue, &socket, BPF_ANY) != 0) {
        throw Error{"cannot give queue {} to its XDP program: {}", queue, system_message()};
    }
}

std::uint64_t XdpFilter::unserved() const {
    const std::uint32_t key = 0;
    std::uint64_t count = 0;
    if (::bpf_map_lookup_elem(map("unserved"), &key, &count) != 0) {
        throw Error{"cannot read the count of its XDP program: {}", system_message()};
    }
    return count;
}

}  // namespace daqling
