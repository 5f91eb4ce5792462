#include <netinet/udp.h>
#include <sys/socket.h>

#include <algorithm>

#include "daqling_core/module/module.hpp"
#include "modules/pacer/pacer.hpp"
#include "modules/packet_path/endpoint.hpp"

namespace daqling {
namespace {

/// The most that IPv4 carries in one datagram, and that the kernel takes in one train of them.
constexpr std::size_t most_bytes = 65507;
constexpr std::size_t most_segments = 64;

/// Sends each fragment's packet as a datagram. Packets of one size go to the kernel as a train, which it cuts up.
class UdpSender : public Module {
public:
    static constexpr bool has_output = false;

    struct Settings {
        IpAddress address = IpAddress::read("127.0.0.1");
        std::uint16_t port = 0;
        Rate rate;
    };

    static void describe(Description<Settings>& module) {
        module.summary("Sends the packets of its inputs as UDP datagrams.");
        module.accepts({Content::fragments});
        module.setting("address", &Settings::address, "Where to send them.");
        module.setting("port", &Settings::port, "The port there.").required().at_least(1);
        module.setting("rate", &Settings::rate, "Send no faster than this, in packets or in their bytes.");
    }

    static void plan(const Settings& settings, Planner& planner) {
        if (settings.rate.per_second < 1) {
            planner.refuse("rate", R"(needs a "rate" of at least 1 a second)");
        }
        for (const auto& input : planner.inputs()) {
            if (input.stream.max_payload > most_bytes && !input.stream.learns_sources) {
                planner.refuse("", R"(cannot send the packets of "{}": they have up to {} bytes, and a datagram {})",
                               input.from, input.stream.max_payload, most_bytes);
            }
        }
    }

    UdpSender(const Settings& settings, Context& context)
        : destination_{to_socket_address({settings.address, settings.port})},
          // Not connected: that nobody listens yet is no reason to fail a send.
          socket_{
              File::adopt(::socket(destination_.sin6_family, SOCK_DGRAM | SOCK_CLOEXEC, 0), settings.address.text())},
          pacer_{settings.rate.per_second},
          paces_bytes_{settings.rate.of_bytes},
          log_{context.log()},
          sent_{context.counter("sent")},
          unsent_{context.loss_counter("unsent", "packets could not be sent. Its log says why")} {
        if (socket_.descriptor() < 0) {
            throw Error{"cannot make a socket for {}: {}", settings.address.text(), system_message()};
        }
    }

    Progress step(Context& context) override {
        const auto now = Clock::now();
        const auto inputs = context.inputs();
        const std::uint64_t share = (pacer_.allowance(now) + inputs.size() - 1) / inputs.size();
        for (auto& input : inputs) {
            pacer_.spend(send_from(input, share), now);
        }
        return std::ranges::all_of(inputs, &Input::ended) ? Progress::done() : Progress::idle(pacer_.wait(now));
    }

private:
    /// Returns how much of `allowance` it has used.
    std::uint64_t send_from(Input& input, std::uint64_t allowance) {
        std::uint64_t used = 0;
        while (const Record* record = used < allowance ? input.peek() : nullptr) {
            if (record->is_data()) {
                add_to_train(record->payload());
                used += paces_bytes_ ? record->size : 1;
            }
            input.pop(*record);
            if (!input.is_contiguous()) {
                send_train();
            }
        }
        send_train();
        return used;
    }

    void add_to_train(std::span<const std::byte> packet) {
        const bool fits = !train_.empty() && !packet.empty() && packet.size() == train_.front().iov_len &&
                          train_.size() < most_segments && (train_.size() + 1) * packet.size() <= most_bytes;
        if (!fits) {
            send_train();
        }
        train_.push_back({const_cast<std::byte*>(packet.data()), packet.size()});
    }

    void send_train() {
        if (train_.size() > 1 && train_.front().iov_len < too_long_for_trains_) {
            if (send(train_)) {
                sent_ += train_.size();
                train_.clear();
            } else {
                too_long_for_trains_ = train_.front().iov_len;  // Such as above the MTU, which single datagrams may be.
            }
        }
        for (auto& packet : train_) {
            if (send({&packet, 1})) {
                ++sent_;
            } else {
                log_.warning("cannot send to {}: {}", socket_.path().string(), system_message(last_error_));
                ++unsent_;
            }
        }
        train_.clear();
    }

    bool send(std::span<iovec> packets) {
        alignas(cmsghdr) std::array<std::byte, CMSG_SPACE(sizeof(std::uint16_t))> control{};
        msghdr message{&destination_, sizeof destination_, packets.data(), packets.size()};
        if (packets.size() > 1) {
            const cmsghdr header{CMSG_LEN(sizeof(std::uint16_t)), SOL_UDP, UDP_SEGMENT};
            const auto segment = static_cast<std::uint16_t>(packets.front().iov_len);
            std::memcpy(control.data(), &header, sizeof header);
            std::memcpy(&control[CMSG_LEN(0)], &segment, sizeof segment);
            message.msg_control = control.data();
            message.msg_controllen = control.size();
        }
        do {
            last_error_ = ::sendmsg(socket_.descriptor(), &message, 0) < 0 ? errno : 0;
        } while (last_error_ == EINTR);
        return last_error_ == 0;
    }

    sockaddr_in6 destination_;
    File socket_;
    Pacer pacer_;
    bool paces_bytes_;
    Log& log_;
    std::vector<iovec> train_;
    std::size_t too_long_for_trains_ = most_bytes;
    int last_error_ = 0;
    Counter sent_;
    Counter unsent_;
};

}  // namespace
}  // namespace daqling

DAQLING_MODULE(daqling::UdpSender, "udp_sender")
