#include "daqling_core/control/agent.hpp"

#include <condition_variable>

#include "daqling_core/config/json.hpp"
#include "daqling_core/control/abandoned_run.hpp"
#include "daqling_core/control/control_line.hpp"
#include "daqling_core/control/host_steward.hpp"
#include "daqling_core/link/zeromq.hpp"
#include "daqling_core/node/program.hpp"
#include "daqling_core/platform/blocked_signals.hpp"
#include "daqling_core/platform/thread.hpp"

namespace daqling {
namespace {

/// After a command, the controller is waiting for modules to start or to end.
constexpr Duration time_of_alertness = std::chrono::seconds{1};
constexpr Duration nap_when_alert = std::chrono::milliseconds{3};
constexpr Duration nap_in_a_run = std::chrono::milliseconds{25};
constexpr Duration longest_goodbye = std::chrono::seconds{1};

}  // namespace

class Agent::Service {
public:
    Service(const Keys& keys, const std::string& address, PortRange ports, Registry types,
            const std::filesystem::path& shared_memory)
        : registry_{std::move(types)},
          exchange_{keys},
          peer_{exchange_.listen(address, ports, control_terms)},
          workspace_{create_workspace(shared_memory)} {
        const BlockedSignals blocked;
        thread_ = std::jthread{[this](const std::stop_token& token) { serve(token); }};
    }

private:
    friend class Agent;

    void serve(const std::stop_token& token) {
        name_this_thread("agent");
        const std::stop_callback wake{token, [this] { knocker_.knock(); }};
        try {
            while (!token.stop_requested()) {
                wait();
                turn();
            }
        } catch (const std::exception& error) {
            fmt::print(stderr, "daq agent: {}\n", error.what());
            const std::scoped_lock lock{mutex_};
            is_dismissed_ = true;
            changed_.notify_all();
        }
    }

    void wait() {
        std::vector<zmq::pollitem_t> items{knocker_.poll_item(), {peer_.socket.handle(), 0, ZMQ_POLLIN, 0}};
        if (const LocalPost* post = steward_.post()) {
            items.push_back({post->socket().handle(), 0, ZMQ_POLLIN, 0});
        }
        Duration nap = std::max(line_.until_pulse(), Duration{});
        if (steward_.is_in_run()) {
            nap = std::min(nap, Clock::now() < alert_until_ ? nap_when_alert : nap_in_a_run);
        }
        despite_signals([&] { return zmq::poll(items, std::chrono::ceil<std::chrono::milliseconds>(nap)); });
        knocker_.reset();
    }

    void turn() {
        line_.receive();
        while (const Line::Arrival* arrival = line_.front()) {
            obey(parse_json(arrival->bytes.to_string()));
            line_.pop();
            line_.acknowledge();
        }
        std::unique_lock lock{mutex_};
        Value news = std::exchange(news_, Value::object());
        Value::List answers = std::exchange(answers_, {});
        lock.unlock();
        tell(std::move(news), std::move(answers));
        line_.transmit();
        lock.lock();
        quiet_for_ = line_.quiet_for();
        if (line_.backlog() == 0 && has_posted_goodbye_) {
            has_said_goodbye_ = true;
            changed_.notify_all();
        }
    }

    void obey(Value message) {
        if (Value* letter = message.find("letter")) {
            alert_until_ = Clock::now() + time_of_alertness;
            steward_.pass_on(message.at("node").as_integer<std::size_t>(), std::move(*letter));
        } else if (const Value* pid = message.find("kill")) {
            steward_.kill(message.at("node").as_integer<std::size_t>(), pid->as_integer<int>());
        } else if (Value* request = message.find("request")) {
            take_up({message.at("id").as_integer<std::uint64_t>(), std::move(*request)});
        } else {
            const std::scoped_lock lock{mutex_};
            is_dismissed_ = true;
            changed_.notify_all();
        }
    }

    void take_up(Request request) {
        std::optional<Value> answer;
        std::optional<Duration> patience;
        try {
            if (request.body.at("command").is("greet")) {
                patience = read_duration(request.body.at("patience"));
                answer = Value::object({{"version", control_version}, {"hostname", host_name()}});
            } else {
                answer = steward_.serve(request.body);
            }
        } catch (const std::exception& error) {
            answer = Value::object({{"error", error.what()}});
        }
        const std::scoped_lock lock{mutex_};
        patience_ = patience ? patience : patience_;
        plan_ = steward_.plan();
        node_endpoint_ = steward_.post() != nullptr ? steward_.post()->endpoint() : "";
        if (answer) {
            answers_.push_back(Value::list({request.id, std::move(*answer)}));
        } else {
            requests_.push_back(std::move(request));
            changed_.notify_all();
        }
    }

    /// The state goes with whatever else there is to tell, and is read after it. So it shows what an answer speaks of.
    void tell(Value message, Value::List answers) {
        Value letters = steward_.take_letters();
        const auto now = Clock::now();
        const bool is_due = steward_.is_in_run() && now - told_at_ >= steward_.period();
        const bool is_news = (is_due || steward_.has_changed()) && line_.backlog() < 4;
        if (!is_news && letters.as_list().empty() && answers.empty() && message.as_object().empty()) {
            return;
        }
        told_at_ = now;
        for (const auto& piece : steward_.take_logs()) {
            line_.post(
                Parcel::of(Value::list({piece.run, piece.module, piece.offset}).dump() + '\n' + piece.bytes, log_tag));
        }
        has_posted_goodbye_ = has_posted_goodbye_ || message.find("gone") != nullptr;
        message.add("state", steward_.take_state(has_posted_goodbye_));
        message.add("letters", std::move(letters));
        message.add("answers", Value::list(std::move(answers)));
        line_.post(Parcel::of(message.dump(), json_tag));
    }

    Registry registry_;
    Exchange exchange_;
    PeerSocket peer_;
    Workspace workspace_;
    Knocker knocker_;

    // The thread has these to itself.
    HostSteward steward_{workspace_, registry_};
    Line line_{peer_, 0, control_window};
    Clock::time_point alert_until_;
    Clock::time_point told_at_;
    bool has_posted_goodbye_ = false;

    std::mutex mutex_;
    std::condition_variable changed_;
    std::deque<Request> requests_;
    Value::List answers_;
    Value news_ = Value::object();
    std::shared_ptr<const Plan> plan_;
    std::string node_endpoint_;
    std::optional<Duration> patience_;
    Duration quiet_for_{};
    bool is_dismissed_ = false;
    bool has_said_goodbye_ = false;

    std::jthread thread_;
};

Agent::Agent(const Keys& keys, const std::string& address, PortRange ports, Registry registry,
             const std::filesystem::path& shared_memory)
    : service_{std::make_unique<Service>(keys, address, ports, std::move(registry), shared_memory)} {}

Agent::~Agent() = default;

const std::string& Agent::endpoint() const { return service_->peer_.endpoint; }

const std::filesystem::path& Agent::workspace() const { return service_->workspace_.folder(); }

std::vector<Agent::Process> Agent::processes() const {
    std::unique_lock lock{service_->mutex_};
    const auto plan = service_->plan_;
    const std::string endpoint = service_->node_endpoint_;
    lock.unlock();
    if (!plan) {
        throw Error{"the controller has sent no plan"};
    }
    std::vector<Process> processes;
    processes.reserve(plan->processes.size());
    for (std::size_t index = 0; index < plan->processes.size(); ++index) {
        processes.push_back({plan->processes[index], node_command(*plan, index, workspace(), endpoint)});
    }
    for (const auto& module : plan->modules) {
        processes[module.process].is_restartable = module.on_failure == OnFailure::restart;
    }
    return processes;
}

std::optional<Agent::Request> Agent::next_request(Duration timeout) {
    std::unique_lock lock{service_->mutex_};
    auto& requests = service_->requests_;
    service_->changed_.wait_for(lock, timeout, [&] { return !requests.empty() || service_->is_dismissed_; });
    if (requests.empty()) {
        return std::nullopt;
    }
    Request request = std::move(requests.front());
    requests.pop_front();
    return request;
}

void Agent::answer(std::uint64_t id, Value body) {
    const std::scoped_lock lock{service_->mutex_};
    service_->answers_.push_back(Value::list({id, std::move(body)}));
    service_->knocker_.knock();
}

bool Agent::is_dismissed() const {
    const std::scoped_lock lock{service_->mutex_};
    return service_->is_dismissed_;
}

std::optional<Duration> Agent::patience() const {
    const std::scoped_lock lock{service_->mutex_};
    return service_->patience_;
}

Duration Agent::quiet_for() const {
    const std::scoped_lock lock{service_->mutex_};
    return service_->quiet_for_;
}

void Agent::announce_leaving(const std::string& why) {
    const std::scoped_lock lock{service_->mutex_};
    service_->news_.set("leaving", why);
    service_->knocker_.knock();
}

void Agent::release() {
    if (!service_->thread_.joinable()) {
        return;
    }
    try {
        report_abandoned_run(workspace());
    } catch (const std::exception& error) {
        fmt::print(stderr, "daq agent: {}\n", error.what());
    }
    service_->workspace_.remove();
    std::unique_lock lock{service_->mutex_};
    service_->news_.set("gone", true);
    service_->knocker_.knock();
    if (service_->patience_ && service_->quiet_for_ < longest_goodbye) {
        service_->changed_.wait_for(lock, longest_goodbye, [&] { return service_->has_said_goodbye_; });
    }
    lock.unlock();
    service_->thread_ = {};
}

}  // namespace daqling
