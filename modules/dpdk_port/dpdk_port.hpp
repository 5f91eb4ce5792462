#pragma once

#include <rte_ethdev.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <shared_mutex>

#include "modules/dpdk_port/dpdk_settings.hpp"
#include "modules/packet_path/arp.hpp"

namespace daqling {

/// One DPDK device with its queues and its pool of buffers, each of which holds a frame of the MTU.
class DpdkPort {
public:
    /// `receives` says which direction gets the descriptors, and whether to ask for RSS.
    DpdkPort(const DpdkSettings& settings, bool receives) : DpdkPort{settings, receives, nullptr} {}

    /// For ports that send each other's buffers, and so must keep them until the last has closed.
    struct SharedPool {
        std::uint32_t buffers = 0;
        /// The first port makes it.
        std::shared_ptr<rte_mempool> pool;
    };
    /// One that forwards: both directions get the descriptors.
    DpdkPort(const DpdkSettings& settings, SharedPool& shared) : DpdkPort{settings, true, &shared} {}
    DpdkPort(const DpdkPort&) = delete;
    DpdkPort& operator=(const DpdkPort&) = delete;

    [[nodiscard]] std::uint16_t id() const { return id_; }
    [[nodiscard]] const std::string& name() const { return name_; }
    [[nodiscard]] std::string_view driver() const { return info_.driver_name; }
    [[nodiscard]] std::uint16_t queues() const { return queues_; }
    /// Fewer, if it is there to send and the device has no more.
    [[nodiscard]] std::uint16_t receiving_queues() const { return std::min(queues_, info_.max_rx_queues); }
    /// The longest IP packet that it can send.
    [[nodiscard]] std::size_t mtu() const { return mtu_; }
    /// The frames that each queue can hold until they are received.
    [[nodiscard]] std::uint16_t queue_length() const { return queue_length_; }
    [[nodiscard]] bool has_rss() const { return has_rss_; }
    /// Whether it is a virtual device that fills each of its queues by a rule of its own.
    [[nodiscard]] bool deals_by_itself() const;
    [[nodiscard]] rte_mempool* pool() const { return pool_.get(); }
    [[nodiscard]] const MacAddress& mac() const { return mac_; }

    /// Only the client of a memif is ever not started: it needs its server for that.
    [[nodiscard]] bool is_started() const { return started_.load(std::memory_order_acquire); }
    [[nodiscard]] bool link_is_up() const;
    /// A card takes seconds to agree on a link with its other end. Returns when it has, or has had its time.
    void let_link_settle() const;
    /// For the client of a memif: tries to reach its server, if that was not there, has refused it or has left.
    void connect();
    /// Keeps `connect` from stopping it while another thread uses its queues.
    [[nodiscard]] std::shared_lock<std::shared_mutex> use() {
        return is_client_ ? std::shared_lock{restarting_} : std::shared_lock<std::shared_mutex>{};
    }

    struct Losses {
        std::uint64_t missed = 0;  ///< For lack of room.
        std::uint64_t damaged = 0;
        std::uint64_t unsent = 0;
    };
    /// By the device's own counts, since the last call.
    Losses new_losses();

    /// Sends a short frame on queue 0, or drops it. Any thread may, unless one sends there by other means.
    void send(Bytes frame);

private:
    DpdkPort(const DpdkSettings& settings, bool receives, SharedPool* shared);
    void open(const DpdkSettings& settings);
    void close();
    void safe_from_peer(const std::function<void()>& work) const;
    void configure(const DpdkSettings& settings, bool receives, bool forwards);
    void make_queues(const DpdkSettings& settings, bool receives, SharedPool* shared);
    [[nodiscard]] std::uint16_t sending_queues() const { return std::min(queues_, info_.max_tx_queues); }
    void make_pool(const DpdkSettings& settings, std::uint32_t count);
    [[nodiscard]] std::uint64_t extended_statistic(const char* name) const;
    void check(int result, std::string_view what) const;

    std::string name_;
    bool is_card_ = false;
    bool is_client_ = false;
    std::uint16_t id_ = 0;
    std::uint16_t queues_ = 1;
    std::uint16_t queue_length_ = 0;
    std::size_t mtu_ = 0;
    bool has_rss_ = false;
    rte_eth_dev_info info_{};
    MacAddress mac_;
    Losses counted_;
    std::shared_ptr<rte_mempool> pool_;
    std::atomic<bool> started_ = false;
    Clock::time_point started_at_;
    std::shared_mutex restarting_;
    std::mutex sending_;
    /// Closes the device, which must give its buffers back before the pool goes.
    std::unique_ptr<DpdkPort, void (*)(DpdkPort*)> opened_{nullptr, nullptr};
};

/// The bytes in one buffer.
inline Bytes bytes_in(const rte_mbuf& buffer) {
    return {static_cast<const std::byte*>(buffer.buf_addr) + buffer.data_off, buffer.data_len};
}

}  // namespace daqling
