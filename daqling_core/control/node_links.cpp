#include "daqling_core/control/node_links.hpp"

#include <algorithm>

#include "daqling_core/platform/installation.hpp"

namespace daqling {
namespace {

constexpr Duration longest_wait_for_a_letter = std::chrono::milliseconds{10};

void take_answer(const Value& body, std::vector<std::string>& faults, Value::List* answers) {
    if (const Value* error = body.find("error")) {
        faults.push_back(error->as_text());
    } else if (const Value* more = body.find("answers"); more != nullptr && answers != nullptr) {
        std::ranges::copy(more->as_list(), std::back_inserter(*answers));
    }
}

}  // namespace

std::vector<std::string> NodeLinks::await_hellos(Duration timeout) {
    const auto deadline = Clock::now() + timeout;
    while (std::ranges::count(pids_, 0) > 0 && Clock::now() < deadline) {
        if (const auto letter = post_.receive(longest_wait_for_a_letter)) {
            open(*letter);
        }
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
    return pid(node) != 0 && (has_successor(node) || !post_.is_alive(node, pid(node)));
}

bool NodeLinks::kill(std::size_t node) const { return pid(node) > 0 && !has_died(node) && post_.kill(node, pid(node)); }

void NodeLinks::listen() {
    while (const auto letter = post_.receive({})) {
        if (open(*letter) && letter->body.find("error") != nullptr) {
            refusals_[letter->node] = letter->body.at("error").as_text();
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
                                        Duration timeout, Value::List* answers, const std::set<std::size_t>& may_die) {
    ++last_id_;
    for (auto& [node, value] : arguments) {
        send(node, command, std::move(value));
    }
    auto& awaited = arguments;
    std::vector<std::string> faults;
    const auto deadline = Clock::now() + timeout;
    while (!awaited.empty()) {
        if (const auto message = post_.receive(longest_wait_for_a_letter)) {
            const Value* id = message->body.find("id");
            const bool is_answer = id == nullptr || id->as_integer<std::uint64_t>() == last_id_;
            if (open(*message) && is_answer && awaited.erase(message->node) > 0) {
                take_answer(message->body, faults, answers);
            }
            continue;
        }
        const auto missed = Clock::now() > deadline ? std::optional{timeout} : std::nullopt;
        std::erase_if(awaited, [&](const auto& entry) {
            const std::size_t node = entry.first;
            const std::string fault = explain_silence(node, command, missed);
            if (may_die.contains(node) && has_died(node) && loss_of_host(node).empty()) {
                return true;
            }
            if (!fault.empty() && std::ranges::count(faults, fault) == 0) {  // A host's nodes all have the same.
                faults.push_back(fault);
            }
            return !fault.empty();
        });
    }
    return faults;
}

std::string NodeLinks::explain_silence(std::size_t node, const std::string& command,
                                       std::optional<Duration> missed) const {
    if (std::string loss = loss_of_host(node); !loss.empty()) {
        return loss;
    }
    if (has_died(node)) {
        return fmt::format(R"(process "{}" died before it answered "{}")", names_[node], command);
    }
    return missed ? fmt::format(R"(process "{}" did not answer "{}" in {:.3g} s)", names_[node], command,
                                to_seconds(*missed))
                  : "";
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
    // A successor has the same address, and may get what was sent to a node whose death was not yet known.
    if (command != "shutdown") {
        arguments.add("pid", pid(node));
    }
    post_.send(node, std::move(arguments));
}

bool NodeLinks::open(const Letter& letter) {
    const Value* hello = letter.body.find("hello");
    if (hello == nullptr) {
        return !has_successor(letter.node);
    }
    if (!hello->is(version())) {
        throw Error{R"(process "{}" is of version {}, and the controller of {})", names_.at(letter.node),
                    hello->as_text(), version()};
    }
    (pid(letter.node) == 0 ? pids_[letter.node] : successors_[letter.node]) = letter.body.at("pid").as_integer<int>();
    return false;
}

}  // namespace daqling
