#include "modules/xdp_reader/xdp_device.hpp"

#include <poll.h>

#include <numeric>
#include <thread>

namespace daqling {
namespace {

/// The kernel frees the queue of a closed socket in its own time.
constexpr Duration patience_for_a_queue = std::chrono::seconds{3};
constexpr Duration patience_for_a_link = std::chrono::seconds{5};

class XdpReceiver : public Receiver {
public:
    XdpReceiver(std::vector<XdpSocket*> sockets, FrameDecoder::Rules rules, Burst& burst)
        : sockets_{std::move(sockets)}, decoder_{std::move(rules), burst} {
        for (const auto* socket : sockets_) {
            waiting_.push_back({.fd = socket->descriptor(), .events = POLLIN});
        }
    }

    ~XdpReceiver() override { give_back(); }

    bool receive(Duration now) override {
        bool any = false;
        for (auto* socket : sockets_) {
            for (const Pieces& frame : socket->receive()) {
                decoder_.add(frame, now);
                any = true;
            }
        }
        return any;
    }

    void release() override { give_back(); }

    void wait(Duration longest) override {
        ::poll(waiting_.data(), waiting_.size(), static_cast<int>(longest / std::chrono::milliseconds{1}));
    }

    void finish() override { decoder_.finish(); }

private:
    void give_back() {
        for (auto* socket : sockets_) {
            socket->release();
        }
    }

    std::vector<XdpSocket*> sockets_;
    std::vector<pollfd> waiting_;
    FrameDecoder decoder_;
};

}  // namespace

XdpDevice::XdpDevice(const XdpSettings& settings)
    : settings_{settings},
      index_{interface_index(settings.interface)},
      card_{settings.interface},
      filter_{settings.port} {
    const std::uint32_t count = receive_queues(settings.interface);
    std::vector<std::uint32_t> queues = settings.queues;
    if (queues.empty()) {
        queues.resize(std::min(count, XdpFilter::most_queues));
        std::iota(queues.begin(), queues.end(), 0);
    }
    const bool had_link = has_link(settings.interface);
    attach();
    zero_copy_ = in_driver_ && settings.mode != "copy";
    for (const auto queue : queues) {
        if (queue >= count) {
            throw Error{R"(has {} in "queues", but {} has only {}, counted from 0)", queue, settings.interface, count};
        }
        filter_.serve(queue, sockets_.emplace_back(open_socket(queue))->descriptor());
    }
    // Many drivers restart the card for a program or a zero-copy socket, and what is sent until then is lost.
    for (const auto deadline = Clock::now() + patience_for_a_link;
         had_link && !has_link(settings.interface) && Clock::now() < deadline;) {
        std::this_thread::sleep_for(std::chrono::milliseconds{50});
    }
}

void XdpDevice::attach() {
    const auto is_taken = [](int code) { return code == EBUSY || code == EEXIST; };
    const auto& mode = settings_.mode;
    int code = mode == "generic" ? EOPNOTSUPP : filter_.attach(index_, true);
    in_driver_ = code == 0;
    if (!in_driver_ && !is_taken(code) && (mode == "auto" || mode == "generic")) {
        code = filter_.attach(index_, false);
    }
    if (code == 0) {
        return;
    }
    std::string advice = R"(Its driver may have no XDP, or none at this MTU. "mode": "generic" needs no driver)";
    if (is_taken(code)) {
        advice = "It has an XDP program already, such as another reader's. `ip link` shows it";
    } else if (code == EPERM) {
        advice = xdp_rights;
    }
    throw Error{"cannot attach to {}: {}. {}", settings_.interface, system_message(code), advice};
}

std::unique_ptr<XdpSocket> XdpDevice::open_socket(std::uint32_t queue) {
    const std::uint32_t mtu = interface_mtu(settings_.interface);
    const auto deadline = Clock::now() + patience_for_a_queue;
    XdpSocket::Options options{settings_.descriptors, zero_copy_, true, settings_.busy_poll};
    while (true) {
        try {
            return std::make_unique<XdpSocket>(settings_.interface, queue, options);
        } catch (const std::system_error& error) {
            const int code = error.code().value();
            if (code == EBUSY && Clock::now() < deadline) {
                std::this_thread::sleep_for(std::chrono::milliseconds{20});
            } else if (code != EBUSY && options.multi_buffer && mtu <= XdpSocket::single_buffer_mtu) {
                options.multi_buffer = false;
            } else if (code != EBUSY && options.zero_copy && settings_.mode == "auto") {
                options.zero_copy = zero_copy_ = false;
                options.multi_buffer = true;
            } else {
                throw Error{"cannot receive from queue {} of {} at an MTU of {}{}: {}{}",
                            queue,
                            settings_.interface,
                            mtu,
                            options.zero_copy ? " without a copy" : "",
                            error.what(),
                            code == EINVAL && options.multi_buffer ? ". Jumbo frames need Linux 6.6 or later" : ""};
            }
        }
    }
}

std::uint64_t XdpDevice::begin_run(Context& context) {
    std::string_view how = "generic mode, which copies and does not use the driver's XDP";
    if (in_driver_) {
        how = zero_copy_ ? "zero-copy mode" : "copy mode";
    }
    context.counter("queues").set(sockets_.size());
    context.counter("zero_copy").set(zero_copy_ ? 1 : 0);
    context.report(Effect::none, fmt::format("reads {} in {}", settings_.interface, how));
    return 0;
}

std::unique_ptr<Receiver> XdpDevice::receiver(std::size_t worker, std::size_t workers, Burst& burst) {
    std::vector<XdpSocket*> share;
    for (std::size_t index = worker; index < sockets_.size(); index += workers) {
        share.push_back(sockets_[index].get());
    }
    return std::make_unique<XdpReceiver>(
        std::move(share),
        FrameDecoder::Rules{settings_.port, settings_.verify_checksums, settings_.format.header_bytes()}, burst);
}

Drops XdpDevice::new_drops() {
    has_link_ = has_link(settings_.interface);
    Drops drops = card_.take();
    for (const auto& socket : sockets_) {
        drops.kernel += socket->new_drops();
    }
    const std::uint64_t unserved = filter_.unserved();
    drops.other = newly_unserved_ = unserved - std::exchange(unserved_, unserved);
    return drops;
}

void XdpDevice::update(Context& context) {
    context.loss_counter("unserved",
                         R"(frames came on a queue that is not in "queues". Steer them with `ethtool -N`)") +=
        newly_unserved_;
    show_link(context, settings_.interface, has_link_, true);
}

}  // namespace daqling
