#include <thread>

#include "modules/dpdk_port/dpdk_port.hpp"
#include "modules/dpdk_port/environment.hpp"
#include "modules/packet_path/frame_writer.hpp"
#include "modules/packet_path/packet_sender.hpp"

namespace daqling {
namespace {

using std::chrono::milliseconds;

/// How long a device may take no frame, or have no link, or ARP no answer. It is less than a stop's patience.
constexpr Duration patience = std::chrono::seconds{4};

/// Sends each fragment's packet as a datagram, from a card that it has to itself.
class DpdkSender : public PacketSender {
public:
    struct Settings : SenderSettings, DpdkSettings {
        IpAddress address = IpAddress::read("192.0.2.2");
        std::optional<MacAddress> mac;
        IpAddress source_address = IpAddress::read("192.0.2.1");
        std::uint16_t source_port = 49152;
    };

    struct Resource : DpdkPort {
        explicit Resource(const Settings& settings) : DpdkPort{settings, false} { let_link_settle(); }
        Resource(const Resource&) = delete;
        Resource& operator=(const Resource&) = delete;

        /// A device's queue goes with it, and there is no telling whether the other end has emptied that.
        ~Resource() { std::this_thread::sleep_until(last_sent + milliseconds{300}); }

        Clock::time_point last_sent;
    };

    static void describe(Description<Settings>& module) {
        module.summary("Sends the packets of its inputs as UDP datagrams, through DPDK.");
        DpdkSettings::describe_device(module);
        module.setting("address", &Settings::address, "The IPv4 address to send them to.");
        SenderSettings::describe(module);
        module.setting("mac", &Settings::mac, "The MAC address there, or the router's. Without it, ARP is asked.");
        module.setting("source_address", &Settings::source_address, "The IPv4 address that they come from.");
        module.setting("source_port", &Settings::source_port, "Their port on queue 0. Each further queue adds 1.")
            .at_least(1)
            .at_most(65000);
        DpdkSettings::describe_tuning(module);
    }

    static void plan(const Settings& settings, Planner& planner) {
        if (!settings.address.is_v4() || !settings.source_address.is_v4()) {
            planner.refuse(settings.address.is_v4() ? "source_address" : "address", "sends only IPv4");
        }
        planner.forbid_replicas("a device has one owner");
        settings.check(planner);
        settings.plan_device(planner);
        planner.set_sending();
    }

    DpdkSender(const Settings& settings, Context& context)
        : PacketSender{settings, context},
          settings_{settings},
          port_{context.resource<Resource>()},
          log_{context.log()},
          queues_(port_.queues()) {
        dpdk::enrol_this_thread();
        count_errors();
    }

private:
    /// Frames that wait for one queue. The last of each datagram is marked.
    struct Queue {
        std::vector<rte_mbuf*> frames;
        std::vector<bool> ends_datagram;

        Queue() = default;
        Queue(const Queue&) = delete;
        Queue& operator=(const Queue&) = delete;
        ~Queue() { ::rte_pktmbuf_free_bulk(frames.data(), static_cast<unsigned>(frames.size())); }
    };

    /// Not at the start of the run: whoever has to answer may start later.
    FrameWriter& writer() {
        if (!writer_) {
            await_link();
            writer_ = {port_.mac(),
                       settings_.mac ? *settings_.mac : find_mac(),
                       {settings_.source_address},
                       {settings_.address, settings_.port},
                       port_.mtu()};
        }
        return *writer_;
    }

    void await_link() {
        const auto deadline = Clock::now() + patience;
        for (; !port_.link_is_up(); port_.connect()) {
            if (Clock::now() > deadline) {
                throw Error{"{} has no link. Is the other end up{}?", port_.name(),
                            port_.driver() == "net_memif" ? R"(, with as many "queues")" : ""};
            }
            std::this_thread::sleep_for(milliseconds{10});
        }
    }

    MacAddress find_mac() {
        const auto& address = settings_.address.bytes;
        if (settings_.address.is_multicast()) {
            return {{0x01, 0x00, 0x5E, static_cast<std::uint8_t>(address[13] & 0x7FU), address[14], address[15]}};
        }
        // These lead to one place, where nobody need be who answers.
        if (port_.driver() == "net_memif" || port_.driver() == "net_null" || port_.driver() == "net_ring" ||
            !settings_.argument("tx_pcap").empty()) {
            return MacAddress::broadcast();
        }
        const Arp question{.from_mac = port_.mac(), .from = settings_.source_address, .to = settings_.address};
        for (Duration waited{}; waited < patience; waited += milliseconds{1}) {
            if (waited % milliseconds{200} == Duration{}) {
                port_.send(question.frame());
            }
            std::this_thread::sleep_for(milliseconds{1});
            if (const auto mac = look_for_answer()) {
                return *mac;
            }
        }
        throw Error{R"(nobody answers ARP for {} on {}. Check "address", or give "mac")", settings_.address.text(),
                    port_.name()};
    }

    std::optional<MacAddress> look_for_answer() {
        std::optional<MacAddress> mac;
        std::array<rte_mbuf*, 64> buffers{};
        for (std::uint16_t queue = 0; queue < port_.receiving_queues(); ++queue) {
            const auto count = ::rte_eth_rx_burst(port_.id(), queue, buffers.data(), buffers.size());
            for (const rte_mbuf* buffer : std::span{buffers}.first(count)) {
                if (const auto arp = Arp::parse(bytes_in(*buffer)); arp && arp->from == settings_.address) {
                    mac = arp->from_mac;
                }
            }
            ::rte_pktmbuf_free_bulk(buffers.data(), count);
        }
        return mac;
    }

    void add(const Record& fragment) override {
        if (fragment.size > max_sent_bytes) {
            log_.warning("cannot send a packet of {} bytes", fragment.size);
            ++unsent_;
            return;
        }
        // A source keeps to one queue, and so to its order.
        const auto number = static_cast<std::uint16_t>(fragment.source % queues_.size());
        Queue& queue = queues_[number];
        FrameWriter& frames = writer();
        frames.from.port = settings_.source_port + number;
        const std::size_t count = frames.frames_for(fragment.payload());
        ++datagram_id_;
        for (std::size_t index = 0; index < count; ++index) {
            rte_mbuf* buffer = ::rte_pktmbuf_alloc(port_.pool());
            if (buffer == nullptr) {
                throw Error{"{} has kept all its buffers", port_.name()};
            }
            buffer->pkt_len = buffer->data_len = static_cast<std::uint16_t>(frames.write(
                fragment.payload(), index, datagram_id_, const_cast<std::byte*>(bytes_in(*buffer).data())));
            queue.frames.push_back(buffer);
            queue.ends_datagram.push_back(index + 1 == count);
            if (queue.frames.size() == settings_.burst) {
                send(number);
            }
        }
    }

    void flush() override {
        for (std::uint16_t number = 0; number < port_.queues(); ++number) {
            send(number);
        }
        if (const auto now = Clock::now(); now >= next_count_) {
            next_count_ = now + milliseconds{250};
            count_errors();
        }
    }

    void finish() override { count_errors(); }

    /// A device may take a frame, and then fail to send it.
    void count_errors() {
        if (const std::uint64_t failed = std::min(sent_.value(), port_.new_losses().unsent); failed > 0) {
            log_.warning("{} has failed to send {} frames", port_.name(), failed);
            sent_.set(sent_.value() - failed);
            unsent_ += failed;
        }
    }

    /// Waits while the device is only full. Once it has waited in vain, it does not again until a frame has gone.
    void send(std::uint16_t number) {
        auto& [frames, ends_datagram] = queues_[number];
        std::size_t taken = 0;
        for (auto moved_at = Clock::now(); taken < frames.size();) {
            const auto count = ::rte_eth_tx_burst(port_.id(), number, &frames[taken],
                                                  static_cast<std::uint16_t>(frames.size() - taken));
            taken += count;
            if (count > 0) {
                port_.last_sent = moved_at = Clock::now();
                is_stuck_ = false;
            } else if (is_stuck_ || Clock::now() - moved_at > patience) {
                is_stuck_ = true;
                log_.warning("{} takes no frames. Its link is {}", port_.name(), port_.link_is_up() ? "up" : "down");
                break;
            } else if (Clock::now() - moved_at > std::chrono::microseconds{50}) {
                std::this_thread::sleep_for(std::chrono::microseconds{50});
            }
        }
        for (std::size_t index = 0; index < frames.size(); ++index) {
            (index < taken ? sent_ : unsent_) += ends_datagram[index] ? 1 : 0;
        }
        ::rte_pktmbuf_free_bulk(frames.data() + taken, static_cast<unsigned>(frames.size() - taken));
        frames.clear();
        ends_datagram.clear();
    }

    Settings settings_;
    Resource& port_;
    Log& log_;
    std::vector<Queue> queues_;
    std::optional<FrameWriter> writer_;
    std::uint16_t datagram_id_ = 0;
    Clock::time_point next_count_;
    bool is_stuck_ = false;
};

}  // namespace
}  // namespace daqling

DAQLING_MODULE(daqling::DpdkSender, "dpdk_sender")
