#include <poll.h>

#include <algorithm>
#include <functional>
#include <set>

#include "modules/packet_path/packet_path.hpp"
#include "modules/tcp_reader/connection.hpp"

namespace daqling {
namespace {

using std::chrono::milliseconds;

constexpr Duration quiet_before_end = milliseconds{200};
constexpr Duration longest_end = milliseconds{1000};
constexpr int longest_sleep_ms = 100;
constexpr std::size_t most_clients = 256;
constexpr std::uint64_t bytes_per_step = 1U << 20U;
constexpr std::uint64_t no_limit = std::numeric_limits<std::uint64_t>::max();
constexpr Size default_max_size{4U << 20U};
constexpr unsigned most_breaks_reported = 10;

/// Receives packets from TCP streams. While it waits, for its ring or through a pause, TCP holds the senders back.
class TcpReader : public Module {
public:
    static constexpr bool has_inputs = false;

    struct Settings : ReaderSettings {
        IpAddress address = IpAddress::read("127.0.0.1");
        Ports port;
        bool connect = false;
        std::optional<Size> max_size;
    };

    struct Resource {
        explicit Resource(const Settings& settings) {
            for (const auto number : settings.port.numbers) {
                if (settings.connect) {
                    dialers.emplace_back(Endpoint{settings.address, number});
                } else {
                    listeners.emplace_back(Endpoint{settings.address, number});
                }
            }
        }

        std::vector<Listener> listeners;
        std::vector<Dialer> dialers;
        std::vector<Connection> connections;
        std::uint64_t packets_taken = 0;
    };

    static void describe(Description<Settings>& module) {
        module.summary("Receives packets from TCP streams. It waits, and never drops.");
        module.setting(
            "address", &Settings::address,
            R"(This host's address to listen on, or "0.0.0.0" or "::" for all. With "connect", the sender's.)");
        module.setting("port", &Settings::port, "The port to listen on, or to connect to.").required();
        module.setting("connect", &Settings::connect, "Connect to a sender that listens, and again if it hangs up.");
        ReaderSettings::describe(module);
        module
            .setting("max_size", &Settings::max_size,
                     R"(For a format whose "size" is a field: the longest packet. Without it, 4 MiB.)")
            .at_most(max_payload_bytes);
    }

    static void plan(const Settings& settings, Planner& planner) {
        const PacketFormat& format = settings.format;
        if (!format.fixed_size && format.size.empty()) {
            planner.refuse("format", R"(needs a "format" with a "size", to cut a stream into packets)");
        }
        if (format.fixed_size && settings.max_size) {
            planner.refuse("max_size", R"(has a "max_size", but the "size" of its "format" is fixed. Leave it out)");
        }
        if (settings.address.is_multicast()) {
            planner.refuse("address", R"(has a multicast "address", which TCP cannot use)");
        }
        const auto max_size = static_cast<std::uint32_t>(settings.max_size.value_or(default_max_size).bytes);
        if (max_size < format.header_bytes()) {
            planner.refuse("max_size", R"(needs a "max_size" of at least {}, to hold the fields of its "format")",
                           format.header_bytes());
        }
        settings.plan_fragments(planner, false, format.fixed_size.value_or(max_size));
        planner.set_listening();
        planner.use_card(settings.connect ? "" : settings.address.text());
    }

    TcpReader(const Settings& settings, Context& context)
        : context_{context},
          resource_{context.resource<Resource>()},
          format_{settings.format},
          largest_{context.output().stream().max_payload},
          in_time_order_{context.matched_by_time() && !format_.timestamp.empty()},
          path_{settings, context},
          stale_{context.counter("stale", Effect::none, "packets came before the run, and are not in it")},
          connections_{context.counter("connections")} {
        discard_stale();
    }

    Progress step(Context& context) override {
        if (context.paused() && !context.stopping()) {
            return Progress::idle();
        }
        const auto now = Clock::now();
        if (!stopping_since_ && context.stopping()) {
            stopping_since_ = last_heard_ = now;
        }
        open_connections();
        if (!stopping_since_) {
            std::ranges::for_each(resource_.dialers, [&](Dialer& dialer) { dialer.dial(now); });
        }
        bool heard = await_news(0);
        heard = take_packets(bytes_per_step) > 0 || heard;
        close_finished(true);
        path_.end_burst();
        if (heard) {
            last_heard_ = Clock::now();  // Time spent waiting for the ring is not quiet.
        }
        if (stopping_since_ && (now - last_heard_ >= quiet_before_end || now - *stopping_since_ >= longest_end)) {
            finish();
            return Progress::done();
        }
        if (heard) {
            return Progress::busy();
        }
        await_news(context.stopping() ? 10 : longest_sleep_ms);
        return Progress::idle(Duration{});
    }

private:
    struct Candidate {
        Connection* connection;
        std::uint64_t rank;  ///< The lowest goes first.
    };

    void discard_stale() {
        connections_ += resource_.connections.size();
        open_connections();
        for (auto& connection : resource_.connections) {
            for (connection.allow_waiting(); connection.fetch(); connection.pop()) {
                ++stale_;
            }
        }
        close_finished(false);
        for (const auto& connection : resource_.connections) {
            reached_.insert(connection.peer().port);
        }
    }

    void open_connections() {
        const auto add = [this](TcpStream stream) {
            context_.log().info("is connected with {}", address_and_port(stream.peer));
            resource_.connections.emplace_back(std::move(stream), format_, largest_);
            ++connections_;
        };
        for (const auto& listener : resource_.listeners) {
            while (auto stream = has_room_for_client() ? listener.accept() : std::nullopt) {
                add(std::move(*stream));
            }
        }
        for (auto& dialer : resource_.dialers) {
            if (auto stream = dialer.answer()) {
                reached_.insert(stream->peer.port);
                add(std::move(*stream));
            }
        }
    }

    [[nodiscard]] bool has_room_for_client() const { return resource_.connections.size() < most_clients; }

    /// Waits for any socket, and returns whether a connection has something to read.
    bool await_news(int timeout_ms) {
        waiting_.clear();
        for (const auto& connection : resource_.connections) {
            waiting_.push_back({.fd = connection.descriptor(), .events = POLLIN});
        }
        for (const auto& listener : resource_.listeners) {
            waiting_.push_back({.fd = has_room_for_client() ? listener.descriptor() : -1, .events = POLLIN});
        }
        for (const auto& dialer : resource_.dialers) {
            waiting_.push_back({.fd = dialer.descriptor(), .events = POLLOUT});
        }
        ::poll(waiting_.data(), waiting_.size(), timeout_ms);
        bool any = false;
        for (std::size_t index = 0; index < resource_.connections.size(); ++index) {
            if (waiting_[index].revents != 0) {
                resource_.connections[index].allow_all();
                any = true;
            }
        }
        return any;
    }

    /// Takes about `most_bytes`, and returns how many. After a wait every connection has a backlog, and taking one's
    /// before another's would make the other look silent. So they take turns, a packet at a time.
    std::uint64_t take_packets(std::uint64_t most_bytes) {
        const auto arrival = static_cast<Ticks>((epoch_ + Clock::now().time_since_epoch()).count());
        const std::uint64_t range = in_time_order_ ? range_of(format_.timestamp) : 0;
        const auto is_before = [range](std::uint64_t one, std::uint64_t other) {
            return shortest_way(one, other, range) > 0;
        };
        // The lower of two packets' marks, so that one wild time cannot send a connection to the back.
        const auto rank_of = [&](const Connection& connection) {
            return std::min(connection.last_mark, mark_of(connection), is_before);
        };
        std::vector<Candidate> candidates;
        for (auto& connection : resource_.connections) {
            if (connection.fetch()) {
                candidates.push_back({&connection, rank_of(connection)});
            }
        }
        std::uint64_t bytes = 0;
        while (!candidates.empty() && bytes < most_bytes) {
            const auto next = std::ranges::min_element(candidates, is_before, &Candidate::rank);
            Connection& connection = *next->connection;
            const auto packet = connection.packets().front();
            path_.receive(packet, connection.peer(), arrival);
            bytes += record_stride(packet.size());
            ++resource_.packets_taken;
            connection.last_mark = mark_of(connection);
            connection.pop();
            if (connection.fetch()) {
                next->rank = rank_of(connection);
            } else {
                candidates.erase(next);
            }
        }
        return bytes;
    }

    /// Of a connection's next packet. Unless something matches by time, the senders' clocks need not agree.
    [[nodiscard]] std::uint64_t mark_of(const Connection& connection) const {
        return in_time_order_ ? format_.read(format_.timestamp, connection.packets().front()) : resource_.packets_taken;
    }

    /// What a connection leaves unfinished is malformed, unless that happened before the run.
    void close_finished(bool in_run) {
        for (const auto& connection : resource_.connections) {
            if (!connection.is_over()) {
                continue;
            }
            explain_end(connection, in_run ? Effect::loss : Effect::none);
            if (connection.packets().held_bytes() > 0 && in_run) {
                path_.count_malformed();
            } else if (connection.packets().held_bytes() > 0) {
                ++stale_;
            }
            if (const auto dialer = std::ranges::find(resource_.dialers, connection.peer(), &Dialer::server);
                dialer != resource_.dialers.end()) {
                dialer->hang_up();
            }
        }
        std::erase_if(resource_.connections, std::mem_fn(&Connection::is_over));
    }

    void explain_end(const Connection& connection, Effect of_damage) {
        const std::string peer = address_and_port(connection.peer());
        const std::string cause = connection.error() != 0 ? ": " + system_message(connection.error()) : "";
        const PacketCutter& packets = connection.packets();
        if (const auto length = packets.impossible_length()) {
            report_break(of_damage,
                         fmt::format(R"(closed the connection with {}, which gave a packet a length of {}. It must be )"
                                     R"(from {} to {}: check the "format", or raise "max_size")",
                                     peer, *length, format_.header_bytes(), largest_));
        } else if (packets.held_bytes() > 0) {
            report_break(of_damage, fmt::format("the connection with {} ended {} bytes into a packet{}", peer,
                                                packets.held_bytes(), cause));
        } else if (connection.error() != 0) {
            report_break(Effect::none, fmt::format("the connection with {} broke{}", peer, cause));
        } else {
            context_.log().info("{} has closed its connection", peer);
        }
    }

    void report_break(Effect effect, const std::string& text) {
        if (++breaks_ <= most_breaks_reported) {
            context_.report(effect, text);
        } else {
            context_.log().warning("{}", text);
        }
    }

    void finish() {
        open_connections();
        if (std::ranges::any_of(resource_.listeners, &Listener::has_waiting_client) && !has_room_for_client()) {
            context_.report(Effect::loss, fmt::format("has {} clients, which is the most, and never read others that "
                                                      "waited. Share them among several readers",
                                                      most_clients));
        }
        std::ranges::for_each(resource_.connections, &Connection::allow_waiting);
        take_packets(no_limit);
        close_finished(true);
        report_what_is_left();
        path_.finish();
    }

    void report_what_is_left() {
        std::uint64_t bytes = 0;
        for (const auto& connection : resource_.connections) {
            bytes += connection.packets().held_bytes() + connection.unread_bytes();
        }
        if (bytes > 0) {
            context_.report(
                Effect::none,
                fmt::format("a sender was still sending at the end: at least {} bytes are not in the run", bytes));
        }
        for (const auto& dialer : resource_.dialers) {
            if (!reached_.contains(dialer.server().port)) {
                context_.report(Effect::none,
                                fmt::format("never got through to {}: {}", address_and_port(dialer.server()),
                                            system_message(dialer.error())));
            }
        }
    }

    Context& context_;
    Resource& resource_;
    PacketFormat format_;
    std::uint32_t largest_;
    bool in_time_order_;
    PacketPath path_;
    Counter stale_;
    Counter connections_;
    std::vector<pollfd> waiting_;
    std::set<std::uint16_t> reached_;  ///< The ports of the dialers that have had a connection in this run.
    std::uint64_t breaks_ = 0;
    /// Arrival times are the calendar's as of the start, but do not follow it when it is set.
    Duration epoch_ = std::chrono::system_clock::now().time_since_epoch() - Clock::now().time_since_epoch();
    Clock::time_point last_heard_;
    std::optional<Clock::time_point> stopping_since_;
};

}  // namespace
}  // namespace daqling

DAQLING_MODULE(daqling::TcpReader, "tcp_reader")
