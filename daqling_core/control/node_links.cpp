#include "daqling_core/control/node_links.hpp"

#include <algorithm>

#include "daqling_core/platform/installation.hpp"

namespace daqling {
namespace {

constexpr Duration longest_wait_for_a_letter = std::chrono::milliseconds{10};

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
            const Value* error = message->body.find("error");
            const bool is_answer = id == nullptr || id->as_integer<std::uint64_t>() == last_id_;
            if (!open(*message) || !is_answer || awaited.erase(message->node) == 0) {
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
            if (const std::string loss = loss_of_host(entry.first); !loss.empty()) {
                if (std::ranges::count(faults, loss) == 0) {
                    faults.push_back(loss);
                }
            } else if (has_died(entry.first)) {
                if (!may_die.contains(entry.first)) {
                    faults.push_back(fmt::format(R"(process "{}" died before it answered "{}")", name, command));
                }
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
