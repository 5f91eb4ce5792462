#include <poll.h>

#include "modules/packet_path/packet_path.hpp"
#include "modules/udp_reader/udp_port.hpp"

namespace daqling {
namespace {

using std::chrono::milliseconds;

constexpr Duration quiet_before_end = milliseconds{200};
constexpr Duration longest_end = milliseconds{1000};
constexpr int longest_sleep_ms = 100;
constexpr Size default_socket_buffer{32U << 20U};

/// Receives UDP datagrams through the kernel's sockets. It is live: it goes on through a pause, and never waits.
class UdpReader : public Module {
public:
    static constexpr bool has_inputs = false;

    struct Settings : ReaderSettings {
        IpAddress address = IpAddress::read("127.0.0.1");
        Ports port;
        std::string interface;
        std::optional<Size> socket_buffer;
    };

    struct Resource {
        explicit Resource(const Settings& settings) {
            for (const auto number : settings.port.numbers) {
                ports.emplace_back(Endpoint{settings.address, number}, settings.interface,
                                   settings.socket_buffer.value_or(default_socket_buffer).bytes);
                drops_counted.push_back(0);
            }
        }

        std::vector<UdpPort> ports;
        std::vector<std::uint32_t> drops_counted;
    };

    static void describe(Description<Settings>& module) {
        module.summary("Receives UDP datagrams through sockets.");
        module.setting("address", &Settings::address,
                       R"(This host's address to listen on, "0.0.0.0" or "::" for all, or a multicast group.)");
        module.setting("port", &Settings::port, "The port to listen on.").required();
        ReaderSettings::describe(module);
        module.setting("interface", &Settings::interface,
                       "For a multicast group or a link-local address: the interface that it is on.");
        module
            .setting("socket_buffer", &Settings::socket_buffer,
                     "For each port. Without it, as much as is granted of 32 MiB.")
            .at_least(4096)
            .at_most(1e9);
    }

    static void plan(const Settings& settings, Planner& planner) {
        if (settings.address.is_multicast() && settings.interface.empty()) {
            planner.refuse("address", R"(needs an "interface" on which to join its multicast group)");
        }
        settings.plan_fragments(planner, true);
    }

    UdpReader(const Settings& settings, Context& context)
        : resource_{context.resource<Resource>()},
          path_{settings, context},
          kernel_dropped_{context.loss_counter("kernel_dropped", "drops by the kernel, whose socket buffer was full")} {
        for (const auto& port : resource_.ports) {
            waiting_.push_back({.fd = port.descriptor(), .events = POLLIN});
        }
        report_buffer(settings, context);
        discard_stale(context);
    }

    Progress step(Context& context) override {
        const auto now = Clock::now();
        std::size_t received = 0;
        for (const auto& port : resource_.ports) {
            received += burst_.receive(port, into_path(now));
        }
        path_.end_burst();
        if (now >= next_look_at_drops_) {
            next_look_at_drops_ = now + milliseconds{100};
            kernel_dropped_ += new_drops();
        }
        if (!stopping_since_ || received > 0) {
            last_heard_ = now;
        }
        if (!stopping_since_ && context.stopping()) {
            stopping_since_ = now;
        }
        if (stopping_since_ && (now - last_heard_ >= quiet_before_end || now - *stopping_since_ >= longest_end)) {
            finish(context);
            return Progress::done();
        }
        if (received > 0) {
            return Progress::busy();
        }
        ::poll(waiting_.data(), waiting_.size(), context.stopping() ? 10 : longest_sleep_ms);
        return Progress::idle(Duration{});
    }

private:
    void report_buffer(const Settings& settings, Context& context) {
        const Size granted{resource_.ports.front().buffer_bytes()};
        context.counter("socket_buffer").set(granted.bytes);
        const Size asked = settings.socket_buffer.value_or(default_socket_buffer);
        if (granted.bytes < asked.bytes) {
            context.report(
                Effect::none,
                fmt::format(
                    "asked for a socket buffer of {}, and was granted {}. To allow it: sysctl -w net.core.rmem_max={}",
                    asked.text(), granted.text(), asked.bytes));
        }
    }

    /// What waits in the sockets, or was dropped there, came before this run.
    void discard_stale(Context& context) {
        Counter stale = context.counter("stale", Effect::none, "packets came before the run, and are not in it");
        stale += empty_sockets([](auto /*payload*/, const Endpoint& /*sender*/) {});
        stale += new_drops();
    }

    /// Takes what the sockets hold, but no more than they can, so that a fast sender cannot keep it here.
    std::uint64_t empty_sockets(const UdpBurst::Visit& visit) {
        std::uint64_t datagrams = 0;
        for (const auto& port : resource_.ports) {
            std::uint64_t bytes = 0;
            const auto weigh = [&](auto payload, const Endpoint& sender) {
                bytes += record_stride(payload.size());
                visit(payload, sender);
            };
            while (const auto count = bytes < 2 * port.buffer_bytes() ? burst_.receive(port, weigh) : 0) {
                datagrams += count;
            }
        }
        return datagrams;
    }

    UdpBurst::Visit into_path(Clock::time_point now) {
        const auto arrival = static_cast<Ticks>((epoch_ + now.time_since_epoch()).count());
        return [this, arrival](auto payload, const Endpoint& sender) { path_.receive(payload, sender, arrival); };
    }

    std::uint64_t new_drops() {
        std::uint64_t drops = 0;
        for (std::size_t index = 0; index < resource_.ports.size(); ++index) {
            const std::uint32_t total = resource_.ports[index].kernel_drops();
            drops += total - std::exchange(resource_.drops_counted[index], total);
        }
        return drops;
    }

    void finish(Context& context) {
        empty_sockets(into_path(Clock::now()));
        kernel_dropped_ += new_drops();
        if (kernel_dropped_.value() > 0) {
            context.report(Effect::irreproducible,
                           R"(the kernel dropped packets. Raise "socket_buffer", or give it a core of its own)");
        }
        path_.finish();
    }

    Resource& resource_;
    PacketPath path_;
    UdpBurst burst_;
    Counter kernel_dropped_;
    std::vector<pollfd> waiting_;
    /// Arrival times are the calendar's as of the start, but do not follow it when it is set.
    Duration epoch_ = std::chrono::system_clock::now().time_since_epoch() - Clock::now().time_since_epoch();
    Clock::time_point next_look_at_drops_;
    Clock::time_point last_heard_ = Clock::now();
    std::optional<Clock::time_point> stopping_since_;
};

}  // namespace
}  // namespace daqling

DAQLING_MODULE(daqling::UdpReader, "udp_reader")
