#include "daqling_core/control/switchboard.hpp"

#include <random>

#include "daqling_core/control/control_line.hpp"
#include "daqling_core/link/zeromq.hpp"
#include "daqling_core/platform/blocked_signals.hpp"
#include "daqling_core/platform/thread.hpp"

namespace daqling {

class Switchboard::Lines {
public:
    Lines(const std::vector<Peer>& peers, Listener listener) : listener_{std::move(listener)}, exchange_{Keys::make()} {
        std::random_device random;
        for (const auto& peer : peers) {
            PeerSocket& socket = sockets_.emplace_back(exchange_.connect(peer.endpoint, control_terms, &peer.keys));
            lines_.emplace_back(socket, std::uniform_int_distribution<std::uint64_t>{1}(random), control_window);
        }
        const BlockedSignals blocked;
        thread_ = std::jthread{[this](const std::stop_token& token) { serve(token); }};
    }

    void post(std::size_t host, std::string_view text) {
        auto parcel = Parcel::of(text, json_tag);
        const std::scoped_lock lock{mutex_};
        posted_.emplace_back(host, std::move(parcel));
        knocker_.knock();
    }

private:
    void serve(const std::stop_token& token) {
        name_this_thread("switchboard");
        const std::stop_callback wake{token, [this] { knocker_.knock(); }};
        std::vector<zmq::pollitem_t> items;
        items.reserve(sockets_.size() + 1);
        for (auto& peer : sockets_) {
            items.push_back({peer.socket.handle(), 0, ZMQ_POLLIN, 0});
        }
        items.push_back(knocker_.poll_item());
        for (Clock::time_point next_round; !token.stop_requested();) {
            knocker_.reset();
            std::unique_lock lock{mutex_};
            auto posted = std::exchange(posted_, {});
            lock.unlock();
            for (auto& [host, parcel] : posted) {
                lines_[host].post(std::move(parcel));
            }
            const bool is_round = Clock::now() >= next_round;
            next_round = is_round ? Clock::now() + Line::pulse_period / 2 : next_round;
            for (std::size_t host = 0; host < lines_.size(); ++host) {
                if (is_round || items[host].revents != 0) {
                    listen(host);
                }
                lines_[host].transmit();
            }
            const auto nap = std::max<Duration>(next_round - Clock::now(), {});
            despite_signals([&] { return zmq::poll(items, std::chrono::ceil<std::chrono::milliseconds>(nap)); });
        }
    }

    void listen(std::size_t host) {
        Line& line = lines_[host];
        line.receive();
        while (const Line::Arrival* arrival = line.front()) {
            listener_.hear(host, arrival->tag, arrival->bytes.to_string_view());
            line.pop();
            line.acknowledge();
        }
        listener_.note_quiet(host, line.quiet_for(), line.has_heard());
    }

    Listener listener_;
    Exchange exchange_;  ///< It listens nowhere, so its own keys admit nobody.
    std::deque<PeerSocket> sockets_;
    std::deque<Line> lines_;
    Knocker knocker_;
    std::mutex mutex_;
    std::vector<std::pair<std::size_t, std::shared_ptr<Parcel>>> posted_;
    std::jthread thread_;
};

Switchboard::Switchboard(const std::vector<Peer>& peers, Listener listener)
    : lines_{std::make_unique<Lines>(peers, std::move(listener))} {}

Switchboard::~Switchboard() = default;

void Switchboard::post(std::size_t host, std::string_view text) { lines_->post(host, text); }

}  // namespace daqling
