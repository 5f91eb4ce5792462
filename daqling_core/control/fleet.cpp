// The part of `Fleet` that keeps what the hosts tell, and shows it.

#include "daqling_core/control/fleet.hpp"

#include <fcntl.h>

#include "daqling_core/config/json.hpp"
#include "daqling_core/control/control_line.hpp"
#include "daqling_core/control/run_folder.hpp"

namespace daqling {

Fleet::Fleet(const Plan& plan, const Keys& keys, std::vector<HostContact> contacts, Duration patience)
    : patience_{std::max(patience, Line::least_quiet_of_a_loss)},
      seats_(plan.processes.size()),
      readings_(plan.modules.size()),
      living_pids_(plan.processes.size()) {
    std::vector<Switchboard::Peer> peers;
    for (auto& share : shares_of_hosts(plan)) {
        const std::size_t index = hosts_.size();
        for (std::size_t number = 0; number < share.processes.size(); ++number) {
            seats_[share.processes[number]] = {index, number};
        }
        peers.push_back({contacts.at(index).endpoint, contacts[index].keys.value_or(keys)});
        hosts_.push_back({plan.hosts[index], std::move(contacts[index]), std::move(share)});
    }
    for (const auto& module : plan.modules) {
        ModuleReading& reading = readings_[module_names_.size()];
        reading.snapshot.inputs.resize(module.spec.inputs.size());
        reading.levels.unreleased.resize(module.spec.readers.size());
        module_names_.push_back(module.spec.name);
        host_of_module_.emplace(module.spec.name, module.host);
    }
    const std::scoped_lock lock{mutex_};  // The thread needs it before it can use `switchboard_`.
    switchboard_ = std::make_unique<Switchboard>(
        peers, Switchboard::Listener{std::bind_front(&Fleet::hear, this), std::bind_front(&Fleet::note_quiet, this)});
}

Fleet::~Fleet() { hang_up(); }

void Fleet::hang_up() {
    std::unique_lock lock{mutex_};
    const auto switchboard = std::move(switchboard_);
    lock.unlock();  // Its thread may be waiting for the mutex.
}

std::size_t Fleet::index_of(const std::string& host) const {
    std::vector<std::string> names;
    for (const auto& each : hosts_) {
        if (each.entry.name == host) {
            return names.size();
        }
        names.push_back(each.entry.name);
    }
    throw ConfigError{fmt::format("there is no host {}.{}", Value{host}.brief(), suggest(host, names))};
}

std::string Fleet::subject(std::size_t host) const { return fmt::format(R"(host "{}")", hosts_[host].entry.name); }

std::string Fleet::loss_of(std::size_t host) const {
    const std::string& why = hosts_[host].leaving;
    return why.empty() ? "" : fmt::format("{} was lost, as {}", subject(host), why);
}

void Fleet::give_up(std::size_t host, const std::string& why) {
    if (std::exchange(hosts_[host].is_lost, true)) {
        return;
    }
    hosts_[host].leaving = hosts_[host].leaving.empty() ? why : hosts_[host].leaving;
    // Should it come back, it closes its files at once.
    if (switchboard_) {
        switchboard_->post(host, R"({"dismiss": true})");
    }
    changed_.notify_all();
}

void Fleet::lose(std::size_t host, const std::string& why) {
    const std::scoped_lock lock{mutex_};
    give_up(host, why);
}

void Fleet::note_quiet(std::size_t host, Duration quiet, bool was_heard) {
    const std::scoped_lock lock{mutex_};
    hosts_[host].quiet_for = quiet;
    if (quiet > patience_ && !hosts_[host].is_lost) {
        give_up(host, was_heard ? fmt::format("nothing was heard from it for {:.3g} s", to_seconds(patience_))
                                : fmt::format("its agent did not answer at {} in {:.3g} s",
                                              hosts_[host].contact.endpoint, to_seconds(patience_)));
    }
}

void Fleet::hear(std::size_t host, std::uint16_t tag, std::string_view bytes) {
    try {
        if (tag == log_tag) {
            copy_log(host, bytes);
        } else {
            hear_news(host, parse_json(std::string{bytes}));
        }
    } catch (const std::exception& error) {
        lose(host, fmt::format("what it sent could not be read: {}", error.what()));
    }
}

void Fleet::hear_news(std::size_t index, Value news) {
    const std::scoped_lock lock{mutex_};
    Host& host = hosts_[index];
    if (host.is_lost) {
        return;
    }
    const Value& state = news.at("state");
    const auto& pids = state.at("alive").as_list();
    for (std::size_t number = 0; number < pids.size(); ++number) {
        living_pids_[host.share.processes.at(number)] = pids[number].as_integer<int>();
    }
    const auto& modules = state.at("modules").as_list();
    for (std::size_t number = 0; number < modules.size(); ++number) {
        if (modules[number].is_null()) {
            continue;
        }
        ModuleReading& kept = readings_[host.share.modules.at(number)];
        ModuleReading reading = ModuleReading::read(modules[number], host.clock_offset);
        if (reading.snapshot.inputs.size() != kept.snapshot.inputs.size() ||
            reading.levels.unreleased.size() != kept.levels.unreleased.size()) {
            throw Error{"its modules are not those of the plan"};
        }
        kept = std::move(reading);
    }
    if (const Value* files = state.find("files")) {
        host.files = *files;
    }
    for (const auto& letter : news.at("letters").as_list()) {
        const auto& parts = letter.as_list();
        letters_.push_back({host.share.processes.at(parts.at(0).as_integer<std::size_t>()), parts.at(1)});
    }
    for (const auto& answer : news.at("answers").as_list()) {
        const auto& parts = answer.as_list();
        if (const auto awaited = answers_.find(parts.at(0).as_integer<std::uint64_t>()); awaited != answers_.end()) {
            awaited->second[index] = Value::object(parts.at(1).as_object());
        }
    }
    if (const Value* why = news.find("leaving")) {
        host.leaving = why->as_text();
    }
    if (news.find("gone") != nullptr) {
        give_up(index, "its agent has left");
    }
    changed_.notify_all();
}

void Fleet::copy_log(std::size_t host, std::string_view piece) {
    const std::size_t end_of_line = piece.find('\n');
    const Value where = parse_json(std::string{piece.substr(0, end_of_line)});
    const std::string_view bytes = piece.substr(end_of_line + 1);
    const std::string& module =
        module_names_[hosts_[host].share.modules.at(where.as_list().at(1).as_integer<std::size_t>())];
    const auto offset = where.as_list().at(2).as_integer<std::uint64_t>();
    std::unique_lock lock{mutex_};
    if (where.as_list().at(0).as_integer<std::uint64_t>() != run_number_) {
        return;
    }
    const auto path = run_folder_ / "logs" / (module + ".log");
    lock.unlock();
    // On a disk that both share, the bytes are there already.
    std::error_code missing;
    if (file_size(path, missing) >= offset + bytes.size() && !missing) {
        return;
    }
    try {
        File{path, O_WRONLY | O_CREAT}.write_at(offset, std::as_bytes(std::span{bytes}));
    } catch (const Error&) {
        return;  // The host still has its own, and a full disk here is in the report.
    }
}

std::string Fleet::absence_of(std::size_t host) const {
    const std::scoped_lock lock{mutex_};
    if (!hosts_[host].leaving.empty()) {
        return loss_of(host);
    }
    return hosts_[host].quiet_for > Line::quiet_of_an_absence ? subject(host) + " does not answer" : "";
}

std::vector<std::string> Fleet::losses() const {
    const std::scoped_lock lock{mutex_};
    std::vector<std::string> lines;
    for (std::size_t host = 0; host < hosts_.size(); ++host) {
        if (!hosts_[host].leaving.empty()) {
            lines.push_back(loss_of(host));
        }
    }
    return lines;
}

Value Fleet::describe_hosts() const {
    const auto or_null = [](const std::string& text) { return text.empty() ? Value{} : Value{text}; };
    const std::scoped_lock lock{mutex_};
    Value all = Value::object();
    for (const auto& host : hosts_) {
        const char* presence = host.quiet_for > Line::quiet_of_an_absence ? "away" : "up";
        const bool has_folder = run_number_ != 0 && !host.output.empty();
        Value entry = host.contact.details;
        entry.set("address", host.contact.address);
        entry.set("ssh", or_null(host.entry.ssh));
        entry.set("hostname", host.hostname);
        entry.set("state", host.leaving.empty() ? presence : "lost");
        entry.set("lost_because", or_null(host.leaving));
        entry.set("folder", has_folder ? Value{host.output + '/' + run_folder_name(run_number_)} : Value{});
        entry.set("clock_offset", to_seconds(host.clock_offset));
        all.add(host.entry.name, std::move(entry));
    }
    return all;
}

void Fleet::send(std::size_t node, Value body) {
    // The agent has it already, and knows where the run's folder is on its host.
    if (body.find("topology") != nullptr) {
        body.set("topology", {});
    }
    const Seat seat = seats_.at(node);
    Value message = Value::object({{"node", seat.number}});
    message.add("letter", std::move(body));
    const std::string text = message.dump();
    const std::scoped_lock lock{mutex_};
    if (switchboard_ && !hosts_[seat.host].is_lost) {
        switchboard_->post(seat.host, text);
    }
}

std::optional<Letter> Fleet::receive(Duration timeout) {
    std::unique_lock lock{mutex_};
    if (!changed_.wait_for(lock, timeout, [this] { return !letters_.empty(); })) {
        return std::nullopt;
    }
    Letter letter = std::move(letters_.front());
    letters_.pop_front();
    return letter;
}

bool Fleet::is_alive(std::size_t node, int pid) const {
    const std::scoped_lock lock{mutex_};
    return !hosts_[seats_.at(node).host].is_lost && living_pids_[node] == pid;
}

bool Fleet::kill(std::size_t node, int pid) {
    const Seat seat = seats_.at(node);
    const std::scoped_lock lock{mutex_};
    if (switchboard_) {
        switchboard_->post(seat.host, Value::object({{"node", seat.number}, {"kill", pid}}).dump());
    }
    return hosts_[seat.host].quiet_for <= Line::quiet_of_an_absence;
}

std::string Fleet::loss_of_host(std::size_t node) const {
    const std::scoped_lock lock{mutex_};
    const std::size_t host = seats_.at(node).host;
    return hosts_[host].is_lost || living_pids_[node] == 0 ? loss_of(host) : "";
}

Phase Fleet::phase(std::size_t module) const {
    const std::scoped_lock lock{mutex_};
    return readings_[module].snapshot.phase;
}

bool Fleet::has_run(std::size_t module) const {
    const std::scoped_lock lock{mutex_};
    return readings_[module].snapshot.has_run;
}

ModuleSnapshot Fleet::snapshot(std::size_t module) const {
    const std::scoped_lock lock{mutex_};
    return readings_[module].snapshot;
}

RingLevels Fleet::levels(std::size_t module) const {
    const std::scoped_lock lock{mutex_};
    return readings_[module].levels;
}

}  // namespace daqling
