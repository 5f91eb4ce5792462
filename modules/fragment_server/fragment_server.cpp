#include <poll.h>

#include <random>

#include "daqling_core/module/module.hpp"
#include "modules/fragment_requests/datagram_socket.hpp"
#include "modules/fragment_requests/messages.hpp"
#include "modules/fragment_server/fragment_store.hpp"

namespace daqling {
namespace {

/// After its input's end, for a farm that has gone quiet without saying that it is done. A stop waits longer than this.
constexpr Duration longest_linger = std::chrono::seconds{5};
/// The same after an abort, which does not.
constexpr Duration linger_after_a_break = std::chrono::seconds{1};
/// For a request that has come before its fragment. Longer than a requester usually goes on asking.
constexpr Duration longest_earliness = std::chrono::seconds{10};
constexpr std::size_t most_early = 4096;
constexpr std::size_t requests_per_step = 64;

/// Keeps fragments in their ring, and sends them to whoever asks over UDP.
class FragmentServer : public Module {
public:
    static constexpr bool has_output = false;

    struct Settings {
        IpAddress address = IpAddress::read("127.0.0.1");
        std::uint16_t port = 0;
        Size capacity{32U << 20U};
        Duration max_wait = std::chrono::seconds{5};
        double drop = 0;
    };

    static void describe(Description<Settings>& module) {
        module.summary("Keeps fragments, and sends those that a fragment_requester asks for over UDP.");
        module.accepts({Content::fragments});
        module.needs_every_record();
        module.setting("address", &Settings::address, "This host's address to listen on.");
        module.setting("port", &Settings::port, "The UDP port to listen on. Each further replica adds 1.")
            .required()
            .at_least(1);
        module.setting("capacity", &Settings::capacity, "Keep room for at least this much of its input.");
        module.setting("max_wait", &Settings::max_wait,
                       "When full, hold the producer back until the slowest node has stood still for this long. Then "
                       "give up the oldest data. A network reader is never held back.");
        module
            .setting("drop", &Settings::drop, "To rehearse a lossy network: the probability that it ignores a request.")
            .at_least(0)
            .at_most(1);
    }

    static void plan(const Settings& settings, Planner& planner) {
        const InputSpec& input = planner.only_input_with(Content::fragments);
        // A reader of the network plans for the longest datagram, whatever its sources send.
        if (!input.stream.live && input.stream.max_payload > largest_requested_bytes) {
            planner.refuse("", R"(sends fragments of up to {} bytes, and those of "{}" can have {})",
                           largest_requested_bytes, input.from, input.stream.max_payload);
        }
        const std::uint64_t least = 16 * record_stride(input.stream.max_payload);
        planner.demand(
            {0, std::max(settings.capacity.bytes, least), fmt::format(R"(Lower "capacity" of "{}")", planner.name())});
        // So that a stop does not wait for it before closing the readers, whose events it may yet be asked about.
        planner.set_listening();
    }

    FragmentServer(const Settings& settings, Context& context)
        : input_{context.inputs().front()},
          store_{input_},
          socket_{endpoint_of(settings, context.replica()), DatagramSocket::Role::listens},
          max_wait_{input_.stream().live ? Duration{} : settings.max_wait},
          drops_{settings.drop},
          random_{context.replica().index},
          log_{context.log()},
          requests_{context.counter("requests")},
          ignored_{context.counter("ignored")},
          foreign_{context.counter("foreign", Effect::none, "datagrams were no requests")},
          sent_{context.counter("sent")},
          not_found_{context.counter("not_found")},
          too_old_{context.counter("too_old", Effect::irreproducible,
                                   R"(fragments were asked for after it had given them up. Raise its "capacity")")} {}

    Progress step(Context& context) override {
        const auto now = Clock::now();
        store_.read(now);
        const bool has_grown = std::exchange(last_head_, input_.head()) != input_.head();
        std::erase_if(early_, [&](const Wish& wish) { return answer(wish) || now > wish.expires; });
        const bool has_heard = receive(now);
        make_room(context.elapsed());
        quiet_since_ = has_heard || !input_.ended() ? now : quiet_since_;
        if (input_.ended() && (needed() == FragmentRequest::nothing ||
                               now - quiet_since_ > (input_.broken_off() ? linger_after_a_break : longest_linger))) {
            return Progress::done();
        }
        // It cannot sleep on its socket and its input at once, and only a request is urgent. So it looks at the input
        // as often as that needs.
        if (!has_heard && input_.is_drained()) {
            const int look_ms = has_grown || !early_.empty() ? 1 : 10;
            pollfd socket{socket_.descriptor(), POLLIN};
            ::poll(&socket, 1, input_.ended() ? 100 : look_ms);
        }
        return Progress::idle(Duration{});
    }

private:
    struct Wish {
        sockaddr_in6 from{};
        SourceId source = 0;
        std::uint64_t sequence = 0;
        Clock::time_point expires;
    };

    static Endpoint endpoint_of(const Settings& settings, Replica replica) {
        if (!std::in_range<std::uint16_t>(settings.port + replica.index)) {
            throw Error{R"(has a "port" that leaves no room for {} replicas)", replica.count};
        }
        return {settings.address, static_cast<std::uint16_t>(settings.port + replica.index)};
    }

    /// Returns whether there was a request.
    bool receive(Clock::time_point now) {
        struct {
            FragmentRequest request;
            std::array<SourceId, FragmentRequest::most_sources> sources;
        } datagram{};
        const FragmentRequest& request = datagram.request;
        bool has_heard = false;
        sockaddr_in6 from{};
        for (std::size_t turn = 0; turn < requests_per_step; ++turn) {
            const auto length = socket_.receive(std::as_writable_bytes(std::span{&datagram, 1}), &from);
            if (!length) {
                break;
            }
            if (*length < sizeof request || *length > sizeof datagram || *length % sizeof(SourceId) != 0 ||
                request.magic != FragmentRequest::magic_number || request.node >= request.nodes) {
                ++foreign_;
                continue;
            }
            has_heard = true;
            needs_.resize(request.nodes);
            needs_[request.node] = request.needs_from;
            serve({from, 0, request.sequence, now + longest_earliness},
                  std::span{datagram.sources}.first((*length - sizeof request) / sizeof(SourceId)));
        }
        return has_heard;
    }

    void serve(Wish wish, std::span<const SourceId> sources) {
        if (sources.empty()) {
            socket_.send(bytes_of(FragmentAnswer{.status = FragmentAnswer::alive}), {}, &wish.from);
            return;
        }
        ++requests_;
        if (drops_(random_)) {
            ++ignored_;
            return;
        }
        for (const auto source : sources) {
            wish.source = source;
            const auto is_same = [&](const Wish& other) {
                return other.source == source && other.sequence == wish.sequence &&
                       to_endpoint(other.from) == to_endpoint(wish.from);
            };
            if (!answer(wish) && early_.size() < most_early && std::ranges::none_of(early_, is_same)) {
                early_.push_back(wish);
            }
        }
    }

    /// Returns false if it is too early to.
    bool answer(const Wish& wish) {
        const auto [fragment, absence] = store_.find(wish.source, wish.sequence);
        if (fragment != nullptr) {
            socket_.send(bytes_of(FragmentAnswer{.header = *fragment}), fragment->payload(), &wish.from);
            ++sent_;
        } else if (absence) {
            const Header header{.source = wish.source, .sequence = wish.sequence};
            socket_.send(bytes_of(FragmentAnswer{.status = static_cast<std::uint32_t>(*absence), .header = header}), {},
                         &wish.from);
            ++(store_.is_too_old(wish.source, wish.sequence) ? too_old_ : not_found_);
            if (absence == Absence::silent) {
                log_.warning("is asked for source {}, which it does not have", wish.source);
            }
        }
        return fragment != nullptr || absence;
    }

    /// The lowest sequence that a node may still ask for.
    [[nodiscard]] std::uint64_t needed() const { return std::ranges::min(needs_); }

    void make_room(Duration now) {
        // Not at once: a node's events may be out of order, and a second farm may be asking too.
        const std::uint64_t ring = input_.ring_bytes();
        store_.shrink(ring / 2, needed());
        const bool is_full = input_.unreleased_bytes() > ring / 8 * 7;
        if (std::exchange(last_needed_, needed()) != needed()) {
            stuck_since_.reset();
        }
        if (is_full && !stuck_since_) {
            stuck_since_ = now;
        }
        if (is_full && now - stuck_since_.value_or(now) >= max_wait_) {
            store_.shrink(ring / 16 * 13, FragmentRequest::nothing);
        }
    }

    Input& input_;
    FragmentStore store_;
    DatagramSocket socket_;
    Duration max_wait_;
    std::bernoulli_distribution drops_;
    std::mt19937 random_;
    Log& log_;
    std::vector<std::uint64_t> needs_{0};  ///< By node: its `needs_from`.
    std::vector<Wish> early_;
    Position last_head_ = 0;
    std::uint64_t last_needed_ = 0;
    std::optional<Duration> stuck_since_;
    Clock::time_point quiet_since_ = Clock::now();

    Counter requests_;
    Counter ignored_;
    Counter foreign_;
    Counter sent_;
    Counter not_found_;
    Counter too_old_;
};

}  // namespace
}  // namespace daqling

DAQLING_MODULE(daqling::FragmentServer, "fragment_server")
