// The part of `Fleet` that asks things of the hosts, and waits for their answers.

#include <fmt/format.h>

#include <ranges>
#include <set>

#include "daqling_core/control/control_line.hpp"
#include "daqling_core/control/fleet.hpp"
#include "daqling_core/control/wall_clock.hpp"

namespace daqling {
namespace {

constexpr Duration longest_wait_for_live_plots = std::chrono::milliseconds{500};
/// Supervisor gives a node 8 s to leave.
constexpr Duration longest_wait_for_goodbye = std::chrono::seconds{15};

/// The more hosts there are, the less often each reports, so that the controller's load has a bound.
double seconds_between_states(std::size_t hosts) { return std::clamp(0.004 * static_cast<double>(hosts), 0.02, 0.75); }

Value request_to(const char* command) { return Value::object({{"command", command}}); }

}  // namespace

Fleet::Answers Fleet::ask(const Answers& requests, Duration timeout) {
    std::unique_lock lock{mutex_};
    const std::uint64_t id = ++last_request_;
    Answers& answers = answers_[id];
    for (const auto& [host, request] : requests) {
        lock.unlock();
        const std::string text = fmt::format(R"({{"id": {}, "request": {}}})", id, request.dump());
        lock.lock();
        if (switchboard_ && !hosts_.at(host).is_lost) {
            switchboard_->post(host, text);
        }
    }
    const auto is_settled = [&](std::size_t host) { return answers.contains(host) || hosts_[host].is_lost; };
    changed_.wait_for(lock, timeout, [&] { return std::ranges::all_of(requests | std::views::keys, is_settled); });
    for (const auto host : requests | std::views::keys) {
        const auto found = answers.find(host);
        if (found == answers.end()) {
            const std::string silence =
                fmt::format("{} did not answer in {:.3g} s", subject(host), to_seconds(timeout));
            answers[host] = Value::object({{"error", hosts_[host].is_lost ? loss_of(host) : silence}});
        } else if (Value* error = found->second.find("error")) {
            *error = fmt::format("{}: {}", subject(host), error->as_text());
        }
    }
    return std::move(answers_.extract(id).mapped());
}

Fleet::Answers Fleet::require_of_all(const std::function<Value(std::size_t)>& request) {
    Answers requests;
    for (std::size_t host = 0; host < hosts_.size(); ++host) {
        requests.emplace(host, request(host));
    }
    // A little longer than it takes to lose a host, which says more.
    Answers answers = ask(requests, patience_ + std::chrono::seconds{1});
    std::vector<std::string> faults;
    for (const auto& answer : answers | std::views::values) {
        if (const Value* error = answer.find("error")) {
            faults.push_back(error->as_text());
        }
    }
    if (!faults.empty()) {
        throw Error{"{}", fmt::join(faults, "\n")};
    }
    return answers;
}

void Fleet::greet() {
    const Answers answers = require_of_all([&](std::size_t /*host*/) {
        return Value::object({{"command", "greet"}, {"patience", to_seconds(patience_)}});
    });
    const std::scoped_lock lock{mutex_};
    for (const auto& [host, answer] : answers) {
        if (!answer.at("version").is(control_version)) {
            throw Error{"{} has version {}, and the controller {}. Install the same on both", subject(host),
                        answer.at("version").as_text(), control_version};
        }
        hosts_[host].hostname = answer.at("hostname").as_text();
    }
}

void Fleet::place(Plan& plan) {
    const auto shares = shares_of_hosts(plan);
    const Answers answers = require_of_all([&](std::size_t host) {
        return Value::object({{"command", "place"}, {"plan", write_host_plan(plan, shares.at(host))}});
    });
    plan.remarks.clear();
    for (const auto& [host, placement] : answers) {
        adopt_placement(placement, shares[host], plan);
    }
}

void Fleet::brief(const Plan& plan) {
    // The last folder is the installation's own, of which each host has another.
    const auto& folders = plan.registry->folders();
    Value plugins = Value::list();
    for (const auto& folder : folders | std::views::reverse | std::views::drop(1)) {
        plugins.push(folder.string());
    }
    require_of_all([&](std::size_t host) {
        return Value::object({{"command", "brief"},
                              {"host", hosts_[host].entry.name},
                              {"plan", write_host_plan(plan, hosts_[host].share)},
                              {"topology", plan.topology},
                              {"plugins", plugins},
                              {"period", seconds_between_states(hosts_.size())}});
    });
}

void Fleet::watch() {
    require_of_all([](std::size_t /*host*/) { return request_to("watch"); });
}

std::uint64_t Fleet::check_output(const std::filesystem::path& output) {
    const double asked_at = wall_seconds();
    const Answers answers = require_of_all([&](std::size_t index) {
        const Host& host = hosts_[index];
        const Value* launchers = host.contact.details.find("output");
        const std::string fallback =
            launchers != nullptr && launchers->is_text() ? launchers->as_text() : output.string();
        return Value::object(
            {{"command", "check_output"}, {"output", host.entry.output.empty() ? fallback : host.entry.output}});
    });
    const double answered_at = wall_seconds();
    std::uint64_t highest = 0;
    const std::scoped_lock lock{mutex_};
    for (const auto& [host, answer] : answers) {
        highest = std::max(highest, answer.at("highest").as_integer<std::uint64_t>());
        hosts_[host].output = answer.at("output").as_text();
        // As much as is certain, which is 0 for clocks that agree.
        const double time = answer.at("time").as_number();
        hosts_[host].clock_offset = from_seconds(time - std::clamp(time, asked_at, std::max(asked_at, answered_at)));
    }
    return highest;
}

void Fleet::open_run(const RunInfo& run) {
    const std::scoped_lock lock{mutex_};
    run_number_ = run.number;
    run_folder_ = run.folder;
    for (auto& host : hosts_) {
        host.files = Value::list();
        host.plots = Value::object();
    }
}

void Fleet::close_run(std::vector<std::string>& failures) {
    Answers requests;
    for (std::size_t host = 0; host < hosts_.size(); ++host) {
        requests.emplace(host, request_to("close_run"));
    }
    const Answers answers = ask(requests, patience_ + std::chrono::seconds{1});
    const std::scoped_lock lock{mutex_};
    needs_last_plots_ = true;
    for (const auto& [host, answer] : answers) {
        if (const Value* listed = answer.find("files")) {
            hosts_[host].files = *listed;
        } else if (!hosts_[host].is_lost) {
            failures.push_back(answer.at("error").as_text() + ", so some of its files may not be listed");
        }
    }
}

Value Fleet::files() const {
    Value files = Value::list();
    std::set<std::string> seen;
    const std::scoped_lock lock{mutex_};
    for (std::size_t host = 0; host < hosts_.size(); ++host) {
        // Hosts that share a disk see each other's files.
        for (const auto& file : hosts_[host].files.as_list()) {
            const std::string name = std::filesystem::path{file.at("path").as_text()}.filename();
            const auto owner = host_of_module_.find(name.substr(0, name.find('.')));
            const bool is_report = name.starts_with("report.") && name.ends_with(".json");
            if (owner != host_of_module_.end()
                    ? owner->second == host
                    : !is_report && seen.insert(name + '/' + file.at("identity").as_text()).second) {
                files.push(
                    Value::object({{"path", file.at("path")}, {"host", file.at("host")}, {"bytes", file.at("bytes")}}));
            }
        }
    }
    return files;
}

Value Fleet::plots() {
    Answers requests;
    for (std::size_t host = 0; host < hosts_.size(); ++host) {
        if (absence_of(host).empty()) {
            requests.emplace(host, request_to("plots"));
        }
    }
    std::unique_lock lock{mutex_};
    const Duration timeout = std::exchange(needs_last_plots_, false) ? patience_ : longest_wait_for_live_plots;
    lock.unlock();
    const Answers answers = ask(requests, timeout);
    lock.lock();
    for (const auto& [host, answer] : answers) {
        if (const Value* plots = answer.find("plots")) {
            hosts_[host].plots = *plots;
        }
    }
    Value all = Value::object();
    for (const auto& host : hosts_) {
        for (const auto& [module, plots] : host.plots.as_object()) {
            all.add(module, plots);
        }
    }
    return all;
}

void Fleet::dismiss() {
    std::unique_lock lock{mutex_};
    if (!switchboard_) {
        return;
    }
    for (std::size_t host = 0; host < hosts_.size(); ++host) {
        switchboard_->post(host, R"({"dismiss": true})");
    }
    changed_.wait_for(lock, longest_wait_for_goodbye, [this] { return std::ranges::all_of(hosts_, &Host::is_lost); });
    for (std::size_t host = 0; host < hosts_.size(); ++host) {
        give_up(host, "it was dismissed");
    }
    lock.unlock();
    hang_up();
}

}  // namespace daqling
