#include "daqling_core/control/node_links.hpp"

#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "daqling_core/config/json.hpp"
#include "daqling_core/node/zeromq.hpp"
#include "daqling_core/platform/installation.hpp"

namespace daqling {
NodeLinks::NodeLinks(std::string endpoint, std::vector<std::string> names, const Workspace& workspace)
    : endpoint_{std::move(endpoint)}, workspace_{workspace} {
    reset(std::move(names));
}

void NodeLinks::reset(std::vector<std::string> names) {
    names_ = std::move(names);
    pids_.assign(names_.size(), 0);
    successors_.clear();
    refusals_.clear();
    socket_.reset();
    context_ = std::make_unique<zmq::context_t>(1, static_cast<int>(names_.size()) + 16);
    socket_ = std::make_unique<zmq::socket_t>(*context_, zmq::socket_type::router);
    socket_->set(zmq::sockopt::rcvtimeo, 10);
    socket_->set(zmq::sockopt::linger, 200);
    socket_->set(zmq::sockopt::router_handover, true);  // A successor has its predecessor's address.
    socket_->bind(endpoint_);
}

NodeLinks::~NodeLinks() = default;

std::vector<std::string> NodeLinks::await_hellos(Duration timeout) {
    const auto deadline = Clock::now() + timeout;
    while (std::ranges::count(pids_, 0) > 0 && Clock::now() < deadline) {
        receive();
    }
    std::vector<std::string> silent;
    for (std::size_t node = 0; node < names_.size(); ++node) {
        if (pids_[node] == 0) {
            silent.push_back(names_[node]);
        }
    }
    return silent;
}

bool NodeLinks::has_died(std::size_t node) const {
    if (pid(node) == 0) {
        return false;
    }
    // A successor takes the lock before its hello comes, but only after its predecessor has been reaped.
    return has_successor(node) || !workspace_.node_alive(static_cast<std::uint32_t>(node)) ||
           (::kill(pid(node), 0) != 0 && errno == ESRCH);
}

bool NodeLinks::kill(std::size_t node) const {
    return pid(node) > 0 && pid(node) != ::getpid() && !has_died(node) && ::kill(pid(node), SIGKILL) == 0;
}

void NodeLinks::listen() {
    while ((despite_signals([&] { return socket_->get(zmq::sockopt::events); }) & ZMQ_POLLIN) != 0) {
        const auto message = receive();
        if (message && message->body.find("error") != nullptr) {
            refusals_[message->node] = message->body.at("error").as_text();
        }
    }
}

void NodeLinks::adopt_successor(std::size_t node) {
    pids_.at(node) = successors_.extract(node).mapped();
    refusals_.erase(node);
}

std::string NodeLinks::last_refusal(std::size_t node) const {
    const auto found = refusals_.find(node);
    return found == refusals_.end() ? "" : found->second;
}

std::vector<std::string> NodeLinks::ask(const std::string& command, std::map<std::size_t, Value> arguments,
                                        Duration timeout, Value::List* answers) {
    ++last_id_;
    for (auto& [node, value] : arguments) {
        send(node, command, std::move(value));
    }
    auto& awaited = arguments;
    std::vector<std::string> faults;
    const auto deadline = Clock::now() + timeout;
    while (!awaited.empty()) {
        if (const auto message = receive()) {
            const Value* id = message->body.find("id");
            const Value* error = message->body.find("error");
            const bool is_answer = id == nullptr || id->as_integer<std::uint64_t>() == last_id_;
            if (!is_answer || awaited.erase(message->node) == 0) {
                continue;
            }
            if (error != nullptr) {
                faults.push_back(error->as_text());
            } else if (const Value* more = message->body.find("answers"); more != nullptr && answers != nullptr) {
                std::ranges::copy(more->as_list(), std::back_inserter(*answers));
            }
            continue;
        }
        const bool overdue = Clock::now() > deadline;
        std::erase_if(awaited, [&](const auto& entry) {
            const auto& name = names_[entry.first];
            if (has_died(entry.first)) {
                faults.push_back(fmt::format(R"(process "{}" died before it answered "{}")", name, command));
            } else if (overdue) {
                faults.push_back(
                    fmt::format(R"(process "{}" did not answer "{}" in {:.3g} s)", name, command, to_seconds(timeout)));
            } else {
                return false;
            }
            return true;
        });
    }
    return faults;
}

std::vector<std::string> NodeLinks::ask_all(const std::string& command, Duration timeout, const Value& arguments) {
    std::map<std::size_t, Value> each;
    for (std::size_t node = 0; node < names_.size(); ++node) {
        each.emplace(node, arguments);
    }
    return ask(command, std::move(each), timeout);
}

void NodeLinks::tell_all(const std::string& command) {
    ++last_id_;
    for (std::size_t node = 0; node < names_.size(); ++node) {
        send(node, command, Value::object());
    }
}

void NodeLinks::tell(std::size_t node, const std::string& command, Value arguments) {
    ++last_id_;
    send(node, command, std::move(arguments));
}

void NodeLinks::send(std::size_t node, const std::string& command, Value arguments) {
    arguments.add("id", last_id_);
    arguments.add("command", command);
    const std::string address = std::to_string(node);
    const std::string text = arguments.dump();
    // A router never waits: it drops what it has no peer for, and the deadline then names that node.
    despite_signals([&] { return socket_->send(zmq::buffer(address), zmq::send_flags::sndmore); });
    despite_signals([&] { return socket_->send(zmq::buffer(text), zmq::send_flags::none); });
}

std::optional<NodeLinks::Message> NodeLinks::receive() {
    zmq::message_t address;
    zmq::message_t text;
    if (!despite_signals([&] { return socket_->recv(address); }) ||
        !despite_signals([&] { return socket_->recv(text); })) {
        return std::nullopt;
    }
    // What a node had sent when its successor took its address comes from one that ZeroMQ has made up.
    if (address.to_string_view().starts_with('\0')) {
        return std::nullopt;
    }
    Message message{std::stoul(address.to_string()), parse_json(text.to_string())};
    const Value* hello = message.body.find("hello");
    if (hello == nullptr) {
        return has_successor(message.node) ? std::nullopt : std::optional{std::move(message)};
    }
    if (!hello->is(version())) {
        throw Error{R"(process "{}" is of version {}, and the controller of {})", names_.at(message.node),
                    hello->as_text(), version()};
    }
    (pid(message.node) == 0 ? pids_[message.node] : successors_[message.node]) =
        message.body.at("pid").as_integer<int>();
    return std::nullopt;
}

}  // namespace daqling
