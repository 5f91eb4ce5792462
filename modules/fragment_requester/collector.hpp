#pragma once

#include <poll.h>

#include <atomic>
#include <deque>
#include <thread>

#include "modules/fragment_requester/collection_times.hpp"
#include "modules/fragment_requester/requester_settings.hpp"
#include "modules/fragment_requests/datagram_socket.hpp"

namespace daqling {

/// Gets the fragments of some events from the servers. It asks again for what does not come, and in the end gives up.
class Collector {
public:
    /// What one source gives to one event.
    struct Share {
        enum class State : std::uint8_t { wanted, asked, settled };

        State state = State::wanted;
        std::optional<Absence> absence;
        Header header;
        std::vector<std::byte> payload;
    };

    struct Collection {
        std::uint64_t sequence = 0;
        std::vector<Share> shares;  ///< In the order of the sources' ids.
        std::size_t unsettled = 0;
        std::optional<Clock::time_point> first_asked;
    };

    Collector(const RequesterSettings& settings, Context& context);

    void begin(std::uint64_t sequence);
    /// The oldest collection, once all its shares are settled. Else null.
    [[nodiscard]] const Collection* finished() const;
    void forget_oldest();

    /// Takes in answers, for which it waits up to `timeout`.
    void listen(std::chrono::milliseconds timeout);
    /// Sends the requests that are due. Returns how long it is until the servers should next hear from it.
    Duration ask();
    /// Tells the servers that it needs nothing more, and reports.
    void finish();

private:
    /// What one request has asked for.
    struct Claim {
        Collection* collection = nullptr;
        std::vector<std::size_t> shares;
        Clock::time_point due;
        std::uint32_t retries = 0;
    };

    struct Server {
        DatagramSocket socket;
        std::size_t max_in_flight = 1;
        std::vector<std::size_t> shares;
        std::deque<Claim> wanted;  ///< Oldest first.
        std::deque<Claim> asked;   ///< By when they are due.
        std::size_t in_flight = 0;
        Clock::time_point heard_at;
        bool is_silent = false;
    };

    void take(Server& server, std::size_t length);
    void settle(Server& server, Collection& collection, std::size_t index, std::optional<Absence> absence);
    void ask_again(Server& server, Clock::time_point now);
    void ask_anew(Server& server, Clock::time_point now);
    void give_up(Server& server, const Claim& claim);
    void send(const Server& server, std::uint64_t sequence, std::span<const std::size_t> shares);
    [[nodiscard]] FragmentRequest request_for(std::uint64_t sequence) const;
    void greet_servers() const;

    Context& context_;
    Duration retry_after_;
    std::uint32_t max_retries_;
    std::vector<SourceId> sources_;
    std::vector<Server> servers_;
    std::vector<pollfd> sockets_;
    std::vector<std::byte> datagram_;
    std::vector<SourceId> asked_for_;
    std::deque<Collection> collections_;  ///< Claims point at them.
    std::vector<Share> spare_;            ///< Of the last collection, for their memory.
    std::atomic<std::uint64_t> needs_from_ = 0;
    Clock::time_point next_greeting_;
    CollectionTimes times_;

    Counter requests_;
    Counter retries_;
    Counter unanswered_;
    Counter surplus_;
    Counter foreign_;
    Counter oversized_;

    /// Greets while the module waits for room in its ring, or the servers would take it for gone.
    std::jthread greeter_;
};

}  // namespace daqling
