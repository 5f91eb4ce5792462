#include "modules/fragment_requester/collector.hpp"

#include <condition_variable>

namespace daqling {
namespace {

/// Between two requests without sources, by which each end knows that the other is there.
constexpr Duration greeting_period = std::chrono::milliseconds{100};
constexpr Duration slow_greeting_period = std::chrono::milliseconds{500};
constexpr std::size_t answers_per_turn = 256;

std::string alarm_for(const DatagramSocket& server) { return "silent server " + server.name(); }

Absence absence_of(std::uint32_t status) {
    const auto absence = static_cast<Absence>(status);
    return absence == Absence::silent ? absence : Absence::lost;
}

}  // namespace

Collector::Collector(const RequesterSettings& settings, Context& context)
    : context_{context},
      retry_after_{settings.retry_after},
      max_retries_{settings.retries},
      sources_{settings.sources()},
      datagram_(sizeof(FragmentAnswer) + settings.largest_fragment()),
      times_{settings.plot_range, context},
      requests_{context.counter("requests")},
      retries_{context.counter("retries", Effect::none, "requests were sent again")},
      unanswered_{context.counter("unanswered", Effect::irreproducible, "fragments were given up, as no answer came")},
      surplus_{context.counter("surplus")},
      foreign_{context.counter("foreign", Effect::none, "datagrams were no answers")},
      oversized_{context.loss_counter("oversized", R"(fragments were too long to keep. Raise "max_size")")} {
    for (const auto& entry : settings.servers) {
        for (std::uint32_t replica = 0; replica < entry.replicas; ++replica) {
            const Endpoint endpoint{entry.endpoint.address, static_cast<std::uint16_t>(entry.endpoint.port + replica)};
            Server& server = servers_.emplace_back(Server{{endpoint, DatagramSocket::Role::connects}});
            server.max_in_flight = settings.max_in_flight
                                       ? *settings.max_in_flight
                                       : std::max<std::size_t>(1, server.socket.room_for(datagram_.size()));
            for (std::size_t index = replica; index < entry.sources.ids.size(); index += entry.replicas) {
                const auto share = std::ranges::lower_bound(sources_, entry.sources.ids[index]) - sources_.begin();
                server.shares.push_back(static_cast<std::size_t>(share));
            }
            sockets_.push_back({server.socket.descriptor(), POLLIN});
        }
    }
    greeter_ = std::jthread{[this](const std::stop_token& stop) {
        std::mutex mutex;
        std::unique_lock lock{mutex};
        std::condition_variable_any never;
        while (!never.wait_for(lock, stop, slow_greeting_period, [&] { return stop.stop_requested(); })) {
            greet_servers();
        }
    }};
}

void Collector::begin(std::uint64_t sequence) {
    if (collections_.empty()) {
        needs_from_ = sequence;
    }
    Collection& collection =
        collections_.emplace_back(Collection{sequence, std::exchange(spare_, {}), sources_.size()});
    collection.shares.resize(sources_.size());
    for (std::size_t index = 0; index < sources_.size(); ++index) {
        collection.shares[index].state = Share::State::wanted;
        collection.shares[index].header = {.source = sources_[index]};
    }
    for (auto& server : servers_) {
        server.wanted.push_back({&collection, server.shares});
    }
}

const Collector::Collection* Collector::finished() const {
    return !collections_.empty() && collections_.front().unsettled == 0 ? &collections_.front() : nullptr;
}

void Collector::forget_oldest() {
    Collection& oldest = collections_.front();
    for (auto& server : servers_) {
        std::erase_if(server.asked, [&](const Claim& claim) { return claim.collection == &oldest; });
    }
    spare_ = std::move(oldest.shares);
    needs_from_ = collections_.size() > 1 ? collections_[1].sequence : oldest.sequence + 1;
    collections_.pop_front();
}

void Collector::listen(std::chrono::milliseconds timeout) {
    if (::poll(sockets_.data(), sockets_.size(), static_cast<int>(timeout.count())) <= 0) {
        return;
    }
    for (std::size_t index = 0; index < servers_.size(); ++index) {
        for (std::size_t turn = 0; sockets_[index].revents != 0 && turn < answers_per_turn; ++turn) {
            const auto length = servers_[index].socket.receive(datagram_);
            if (!length) {
                break;
            }
            take(servers_[index], *length);
        }
    }
}

void Collector::take(Server& server, std::size_t length) {
    FragmentAnswer answer;
    std::memcpy(static_cast<void*>(&answer), datagram_.data(), sizeof answer);
    const Header& header = answer.header;
    if (answer.magic != FragmentAnswer::magic_number || length != sizeof answer + header.size ||
        header.kind != Kind::fragment) {
        ++foreign_;
        return;
    }
    server.heard_at = Clock::now();
    if (std::exchange(server.is_silent, false)) {
        context_.clear_alarm(alarm_for(server.socket));
    }
    if (answer.status == FragmentAnswer::alive) {
        return;
    }
    const auto index = static_cast<std::size_t>(std::ranges::lower_bound(sources_, header.source) - sources_.begin());
    const bool is_its_own = std::ranges::binary_search(server.shares, index) && sources_[index] == header.source;
    const auto collection = std::ranges::find_if(collections_, [&](const Collection& each) {
        return is_its_own && each.sequence == header.sequence && each.shares[index].state == Share::State::asked;
    });
    if (collection == collections_.end()) {
        ++surplus_;
    } else if (answer.status != FragmentAnswer::found) {
        settle(server, *collection, index, absence_of(answer.status));
    } else if (length > datagram_.size()) {
        ++oversized_;
        settle(server, *collection, index, Absence::lost);
    } else {
        const auto payload = std::span{datagram_}.subspan(sizeof answer, header.size);
        collection->shares[index].header = header;
        collection->shares[index].payload.assign(payload.begin(), payload.end());
        settle(server, *collection, index, std::nullopt);
    }
}

void Collector::settle(Server& server, Collection& collection, std::size_t index, std::optional<Absence> absence) {
    Share& share = collection.shares[index];
    server.in_flight -= share.state == Share::State::asked ? 1 : 0;
    share.state = Share::State::settled;
    share.absence = absence;
    if (--collection.unsettled == 0 && collection.first_asked) {
        times_.add(Clock::now() - *collection.first_asked);
    }
}

Duration Collector::ask() {
    const auto now = Clock::now();
    for (auto& server : servers_) {
        ask_again(server, now);
        ask_anew(server, now);
    }
    if (now >= next_greeting_) {
        next_greeting_ = now + greeting_period;
        greet_servers();
        times_.update_quantiles();
    }
    return next_greeting_ - now;
}

void Collector::ask_again(Server& server, Clock::time_point now) {
    while (!server.asked.empty() && server.asked.front().due <= now) {
        Claim claim = std::move(server.asked.front());
        server.asked.pop_front();
        std::erase_if(claim.shares, [&](std::size_t index) {
            return claim.collection->shares[index].state == Share::State::settled;
        });
        if (claim.shares.empty()) {
            continue;
        }
        if (claim.retries++ < max_retries_) {
            ++retries_;
            send(server, claim.collection->sequence, claim.shares);
            claim.due = now + retry_after_;
            server.asked.push_back(std::move(claim));
            continue;
        }
        give_up(server, claim);
        if (server.heard_at < claim.collection->first_asked && !std::exchange(server.is_silent, true)) {
            context_.raise_alarm(alarm_for(server.socket),
                                 fmt::format("{} does not answer, and events go on without it", server.socket.name()));
        }
    }
}

void Collector::ask_anew(Server& server, Clock::time_point now) {
    // If each event waited out its retries, a dead server would stop the farm.
    for (; server.is_silent && !server.wanted.empty(); server.wanted.pop_front()) {
        give_up(server, server.wanted.front());
    }
    while (!server.wanted.empty() && server.in_flight < server.max_in_flight) {
        auto& [collection, shares, due, retries] = server.wanted.front();
        const std::size_t count =
            std::min({shares.size(), server.max_in_flight - server.in_flight, FragmentRequest::most_sources});
        const auto end = shares.begin() + static_cast<std::ptrdiff_t>(count);
        const Claim& claim = server.asked.emplace_back(Claim{collection, {shares.begin(), end}, now + retry_after_});
        for (const auto index : claim.shares) {
            collection->shares[index].state = Share::State::asked;
        }
        collection->first_asked = collection->first_asked.value_or(now);
        server.in_flight += count;
        ++requests_;
        send(server, collection->sequence, claim.shares);
        shares.erase(shares.begin(), end);
        if (shares.empty()) {
            server.wanted.pop_front();
        }
    }
}

void Collector::give_up(Server& server, const Claim& claim) {
    unanswered_ += claim.shares.size();
    for (const auto index : claim.shares) {
        settle(server, *claim.collection, index, Absence::no_answer);
    }
}

void Collector::send(const Server& server, std::uint64_t sequence, std::span<const std::size_t> shares) {
    asked_for_.clear();
    for (const auto index : shares) {
        asked_for_.push_back(sources_[index]);
    }
    server.socket.send(bytes_of(request_for(sequence)), std::as_bytes(std::span{asked_for_}));
}

FragmentRequest Collector::request_for(std::uint64_t sequence) const {
    return {.node = static_cast<std::uint16_t>(context_.replica().index),
            .nodes = static_cast<std::uint16_t>(context_.replica().count),
            .sequence = sequence,
            .needs_from = needs_from_};
}

void Collector::greet_servers() const {
    for (const auto& server : servers_) {
        server.socket.send(bytes_of(request_for(0)), {});
    }
}

void Collector::finish() {
    greeter_ = {};  // So that this is the last word.
    needs_from_ = FragmentRequest::nothing;
    greet_servers();
    times_.report(context_);
}

}  // namespace daqling
