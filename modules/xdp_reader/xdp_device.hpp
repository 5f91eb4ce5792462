#pragma once

#include "modules/packet_path/interface.hpp"
#include "modules/packet_path/live_reader.hpp"
#include "modules/xdp_reader/xdp_filter.hpp"
#include "modules/xdp_reader/xdp_socket.hpp"

namespace daqling {

struct XdpSettings : LiveSettings {
    std::string interface;
    std::vector<std::uint32_t> queues;
    std::optional<std::uint32_t> workers;
    std::uint32_t descriptors = 8192;
    std::string mode = "auto";
    bool verify_checksums = false;
};

/// An interface with the filter attached, and a socket on each of its queues.
class XdpDevice : public Device {
public:
    explicit XdpDevice(const XdpSettings& settings);

    std::uint64_t begin_run(Context& context) override;
    std::unique_ptr<Receiver> receiver(std::size_t worker, std::size_t workers, Burst& burst) override;
    Drops new_drops() override;
    void update(Context& context) override;
    [[nodiscard]] bool has_deep_buffers() const override { return settings_.descriptors >= 8192; }

private:
    void attach();
    std::unique_ptr<XdpSocket> open_socket(std::uint32_t queue);

    XdpSettings settings_;
    unsigned index_;
    CardDrops card_;
    std::vector<std::unique_ptr<XdpSocket>> sockets_;
    XdpFilter filter_;
    bool in_driver_ = false;
    bool zero_copy_ = false;
    bool has_link_ = false;
    std::uint64_t unserved_ = 0;
    std::uint64_t newly_unserved_ = 0;
};

}  // namespace daqling
