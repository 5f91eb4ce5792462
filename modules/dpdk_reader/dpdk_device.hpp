#pragma once

#include <thread>

#include "modules/dpdk_port/dpdk_port.hpp"
#include "modules/packet_path/live_reader.hpp"

namespace daqling {

struct DpdkReaderSettings : LiveSettings, DpdkSettings {
    std::optional<IpAddress> address;
    std::vector<IpAddress> steer;
    std::optional<std::uint32_t> workers;
    Duration idle_sleep = std::chrono::microseconds{100};
    bool promiscuous = false;
    bool verify_checksums = false;
};

/// A DPDK port that is read. Between runs a thread of its own looks after it, as no kernel does.
class DpdkDevice : public Device {
public:
    explicit DpdkDevice(const DpdkReaderSettings& settings);

    std::uint64_t begin_run(Context& context) override;
    void end_run() noexcept override;
    std::unique_ptr<Receiver> receiver(std::size_t worker, std::size_t workers, Burst& burst) override;
    Drops new_drops() override;
    void update(Context& context) override;

private:
    struct Statistic {
        std::string name;
        std::uint64_t at_start = 0;
        std::uint64_t value = 0;
    };

    void take_care(const std::stop_token& stop);
    /// Each second: tells switches and boards where its address is, and looks for a memif's server.
    void keep_in_touch();
    void read_statistics();

    DpdkReaderSettings settings_;
    DpdkPort port_;
    std::string steering_;
    Clock::time_point next_touch_;
    std::vector<Statistic> statistics_;
    std::vector<std::size_t> shown_;
    bool link_is_up_ = false;
    std::uint64_t stale_ = 0;
    std::jthread caretaker_;
};

}  // namespace daqling
