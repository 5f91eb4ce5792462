#include <netinet/udp.h>
#include <sys/socket.h>

#include "modules/packet_path/interface.hpp"
#include "modules/packet_path/packet_sender.hpp"

namespace daqling {
namespace {

/// In one train, which may also be no longer than one datagram.
constexpr std::size_t most_segments = 64;

/// Sends each fragment's packet as a datagram. Packets of one size go to the kernel as a train, which it cuts up.
class UdpSender : public PacketSender {
public:
    struct Settings : SenderSettings {
        IpAddress address = IpAddress::read("127.0.0.1");
        std::optional<IpAddress> source_address;
        std::optional<bool> gso;
    };

    static void describe(Description<Settings>& module) {
        module.summary("Sends the packets of its inputs as UDP datagrams.");
        module.setting("address", &Settings::address, "Where to send them.");
        SenderSettings::describe(module);
        module.setting("source_address", &Settings::source_address,
                       "This host's address that they come from. Without it, the route decides.");
        module
            .setting("gso", &Settings::gso,
                     R"(Hand the kernel trains of packets. "auto": unless the route is by a veth, tap or bridge.)")
            .or_word("auto");
    }

    static void plan(const Settings& settings, Planner& planner) {
        settings.check(planner);
        planner.set_sending();
        if (settings.source_address && settings.source_address->is_v4() != settings.address.is_v4()) {
            planner.refuse("source_address", R"(needs "source_address" and "address" to be both IPv4 or both IPv6)");
        }
    }

    UdpSender(const Settings& settings, Context& context)
        : PacketSender{settings, context},
          destination_{to_socket_address({settings.address, settings.port})},
          // Not connected: that nobody listens yet is no reason to fail a send.
          socket_{
              File::adopt(::socket(destination_.sin6_family, SOCK_DGRAM | SOCK_CLOEXEC, 0), settings.address.text())},
          log_{context.log()} {
        if (socket_.descriptor() < 0) {
            throw Error{"cannot make a socket for {}: {}", settings.address.text(), system_message()};
        }
        if (settings.source_address) {
            const sockaddr_in6 own = to_socket_address({*settings.source_address, 0});
            if (::bind(socket_.descriptor(), reinterpret_cast<const sockaddr*>(&own), sizeof own) != 0) {
                throw Error{R"(cannot send from {}: {}. "source_address" must be one of this host's)",
                            settings.source_address->text(), system_message()};
            }
        }
        if (!(settings.gso ? *settings.gso : !passes_trains_on(interface_towards({settings.address, settings.port})))) {
            too_long_for_trains_ = 0;
        }
    }

private:
    void add(const Record& fragment) override {
        const auto packet = fragment.payload();
        const bool fits = !train_.empty() && !packet.empty() && packet.size() == train_.front().iov_len &&
                          train_.size() < most_segments && (train_.size() + 1) * packet.size() <= max_sent_bytes;
        if (!fits) {
            flush();
        }
        train_.push_back({const_cast<std::byte*>(packet.data()), packet.size()});
    }

    void flush() override {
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
    Log& log_;
    std::vector<iovec> train_;
    std::size_t too_long_for_trains_ = max_sent_bytes;
    int last_error_ = 0;
};

}  // namespace
}  // namespace daqling

DAQLING_MODULE(daqling::UdpSender, "udp_sender")
