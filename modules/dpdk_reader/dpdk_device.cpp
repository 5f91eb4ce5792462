#include "modules/dpdk_reader/dpdk_device.hpp"

#include <set>

#include "daqling_core/platform/thread.hpp"
#include "modules/dpdk_port/environment.hpp"
#include "modules/dpdk_port/steering.hpp"
#include "modules/packet_path/interface.hpp"

namespace daqling {
namespace {

class DpdkReceiver : public Receiver {
public:
    DpdkReceiver(DpdkPort& port, std::vector<std::uint16_t> queues, const DpdkReaderSettings& settings, Burst& burst)
        : port_{port},
          settings_{settings},
          queues_{std::move(queues)},
          decoder_{{settings.port, settings.verify_checksums, settings.format.header_bytes()}, burst},
          buffers_(queues_.size() * settings.burst) {}

    ~DpdkReceiver() override { give_back(); }

    bool receive(Duration now) override {
        dpdk::enrol_this_thread();
        const auto in_use = port_.use();
        if (!port_.is_started()) {
            return false;
        }
        for (const auto queue : queues_) {
            held_ += ::rte_eth_rx_burst(port_.id(), queue, &buffers_[held_], settings_.receive_burst());
        }
        const auto received = std::span{buffers_}.first(held_);
        // All pieces are listed before any frame points into the list.
        for (const rte_mbuf* buffer : received) {
            __builtin_prefetch(bytes_in(*buffer).data());
            // `next` is in the second cache line of a buffer, which a card's driver has not touched.
            for (const rte_mbuf* piece = buffer->nb_segs > 1 ? buffer->next : nullptr; piece != nullptr;
                 piece = piece->next) {
                pieces_.push_back(bytes_in(*piece));
            }
        }
        std::span<const Bytes> rest = pieces_;
        for (const rte_mbuf* buffer : received) {
            Pieces frame{bytes_in(*buffer)};
            if (const std::size_t more = buffer->nb_segs - 1U; more > 0) {
                frame.rest = std::exchange(rest, rest.subspan(more)).first(more);
                for (const Bytes piece : frame.rest) {
                    frame.size += piece.size();
                }
            }
            if (!decoder_.add(frame, now)) {
                answer_arp(frame.first);
            }
        }
        return held_ > 0;
    }

    void release() override { give_back(); }
    void wait(Duration longest) override { std::this_thread::sleep_for(std::min(longest, settings_.idle_sleep)); }
    void finish() override { decoder_.finish(); }

private:
    void answer_arp(Bytes frame) {
        const auto arp = Arp::parse(frame);
        // One that asks for its own address only announces it.
        if (arp && !arp->is_reply && arp->to == settings_.address && arp->from != arp->to) {
            port_.send(arp->reply(port_.mac()).frame());
        }
    }

    void give_back() {
        ::rte_pktmbuf_free_bulk(buffers_.data(), static_cast<unsigned>(std::exchange(held_, 0)));
        pieces_.clear();
    }

    DpdkPort& port_;
    const DpdkReaderSettings& settings_;
    std::vector<std::uint16_t> queues_;
    FrameDecoder decoder_;
    std::vector<rte_mbuf*> buffers_;
    std::size_t held_ = 0;
    std::vector<Bytes> pieces_;
};

std::vector<IpAddress> addresses_to_steer(const DpdkReaderSettings& settings) {
    if (!settings.steer.empty()) {
        return settings.steer;
    }
    std::set<IpAddress> addresses;
    for (const auto& [sender, id] : settings.senders.ids) {
        if (sender.address.is_v4()) {
            addresses.insert(sender.address);
        }
    }
    return {addresses.begin(), addresses.end()};
}

}  // namespace

DpdkDevice::DpdkDevice(const DpdkReaderSettings& settings) : settings_{settings}, port_{settings, true} {
    std::vector<FlowRule> rules;
    for (const auto& board : addresses_to_steer(settings)) {
        rules.push_back(
            {.address = board.number(), .queue = static_cast<std::uint16_t>(rules.size() % port_.queues())});
    }
    steering_ = steer(port_, SteerBy::source, {rules});
    if (!settings.is_virtual()) {
        (void)::rte_eth_allmulticast_enable(port_.id());
    }
    if (const int result = settings.promiscuous ? ::rte_eth_promiscuous_enable(port_.id()) : 0;
        result != 0 && result != -ENOTSUP) {
        throw Error{R"(DPDK cannot make {} "promiscuous": {})", port_.name(), dpdk::explain(result)};
    }
    port_.let_link_settle();
    caretaker_ = std::jthread{[this](const std::stop_token& stop) { take_care(stop); }};
}

void DpdkDevice::take_care(const std::stop_token& stop) {
    name_this_thread("dpdk-caretaker");
    Burst burst;
    const auto all_queues = receiver(0, 1, burst);
    while (!stop.stop_requested()) {
        keep_in_touch();
        const bool any = all_queues->receive(Clock::now().time_since_epoch());
        stale_ += burst.size();
        burst.clear();
        all_queues->release();
        if (!any) {
            std::this_thread::sleep_for(std::chrono::milliseconds{5});
        }
    }
}

void DpdkDevice::keep_in_touch() {
    const auto now = Clock::now();
    if (now < next_touch_) {
        return;
    }
    port_.connect();
    next_touch_ = now + std::chrono::milliseconds{port_.link_is_up() ? 1000 : 100};
    if (settings_.address && port_.link_is_up()) {
        port_.send(Arp{.from_mac = port_.mac(), .from = *settings_.address, .to = *settings_.address}.frame());
    }
}

std::uint64_t DpdkDevice::begin_run(Context& context) {
    context.counter("queues").set(port_.queues());
    context.report(Effect::none, fmt::format("reads {} {} huge pages, {}", port_.name(),
                                             dpdk::uses_huge_pages() ? "with" : "without", steering_));
    if (port_.queue_length() < settings_.descriptors) {
        context.report(Effect::none, fmt::format(R"({} takes no more "descriptors" than {}. More "queues" hold more)",
                                                 port_.name(), port_.queue_length()));
    }
    caretaker_ = {};
    // A memif's server is up by now if it is of this system, and its first frames must find the link.
    port_.connect();
    statistics_.clear();
    shown_.clear();
    return std::exchange(stale_, 0);
}

void DpdkDevice::end_run() noexcept {
    caretaker_ = std::jthread{[this](const std::stop_token& stop) { take_care(stop); }};
}

std::unique_ptr<Receiver> DpdkDevice::receiver(std::size_t worker, std::size_t workers, Burst& burst) {
    std::vector<std::uint16_t> share;
    for (std::size_t queue = worker; queue < port_.queues(); queue += workers) {
        share.push_back(static_cast<std::uint16_t>(queue));
    }
    return std::make_unique<DpdkReceiver>(port_, std::move(share), settings_, burst);
}

Drops DpdkDevice::new_drops() {
    keep_in_touch();
    const auto lock = dpdk::lock_control();
    link_is_up_ = port_.link_is_up();
    read_statistics();
    const auto losses = port_.new_losses();
    return {.card = losses.missed, .damaged = losses.damaged};
}

void DpdkDevice::read_statistics() {
    const auto count = static_cast<unsigned>(std::max(0, ::rte_eth_xstats_get(port_.id(), nullptr, 0)));
    std::vector<rte_eth_xstat> values(count);
    if (::rte_eth_xstats_get(port_.id(), values.data(), count) != static_cast<int>(count)) {
        return;
    }
    if (statistics_.empty()) {
        std::vector<rte_eth_xstat_name> names(count);
        (void)::rte_eth_xstats_get_names(port_.id(), names.data(), count);
        for (std::size_t index = 0; index < count; ++index) {
            statistics_.push_back({std::string{"xstat_"} + names[index].name, values[index].value});
        }
    }
    for (std::size_t index = 0; index < std::min(statistics_.size(), values.size()); ++index) {
        statistics_[index].value = saturating_subtract(values[index].value, statistics_[index].at_start);
    }
}

void DpdkDevice::update(Context& context) {
    // A card has hundreds, of which few ever move.
    constexpr std::size_t most_shown = 96;
    constexpr std::size_t longest_name = 46;
    for (std::size_t index = 0; index < statistics_.size() && shown_.size() < most_shown; ++index) {
        if (statistics_[index].value > 0 && std::ranges::find(shown_, index) == shown_.end()) {
            shown_.push_back(index);
        }
    }
    for (const auto index : shown_) {
        context.counter(statistics_[index].name.substr(0, longest_name)).set(statistics_[index].value);
    }
    // A memif has a link only while its sender is there.
    show_link(context, port_.name(), link_is_up_, port_.driver() != "net_memif");
}

}  // namespace daqling
