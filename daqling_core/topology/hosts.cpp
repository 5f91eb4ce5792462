#include "daqling_core/topology/hosts.hpp"

#include <algorithm>

#include "daqling_core/topology/names.hpp"

namespace daqling {
namespace {

constexpr std::uint64_t default_queue_bytes = 64U << 20U;
constexpr std::uint64_t least_queue_bytes = 64U << 10U;
constexpr double least_bytes_per_second = 1000;

/// Reads the keys of one object, each on its own.
class KeyReader {
public:
    KeyReader(const Value& object, std::string subject, Diagnostics& diagnostics)
        : object_{object}, subject_{std::move(subject)}, diagnostics_{diagnostics} {}

    template <typename Read>
    void with(const std::string& key, Read read) {
        known_.push_back(key);
        if (const Value* value = object_.find(key)) {
            diagnostics_.attempt(fmt::format(R"({}: "{}")", subject_, key), [&] { read(*value); });
        }
    }

    void refuse_others() { diagnostics_.check_keys(object_, known_, subject_); }

private:
    const Value& object_;
    std::string subject_;
    Diagnostics& diagnostics_;
    std::vector<std::string> known_;
};

LinkLimits read_link_limits(KeyReader& keys) {
    LinkLimits limits;
    keys.with("queue", [&](const Value& value) {
        limits.queue = Size::read(value);
        if (limits.queue->bytes < least_queue_bytes) {
            throw Invalid{value.place, "must be at least {}", Size{least_queue_bytes}.text()};
        }
    });
    keys.with("rate_limit", [&](const Value& value) {
        const Rate rate = Rate::read(value);
        if (!rate.is_max() && (!rate.of_bytes || rate.per_second < least_bytes_per_second)) {
            throw Invalid{value.place,
                          R"(must be "max", or a rate of data such as "10 Gb/s" and at least 1 kB/s, not {})",
                          value.brief()};
        }
        limits.rate = rate;
    });
    return limits;
}

void write_link_limits(const LinkLimits& limits, Value& object) {
    if (limits.queue) {
        object.add("queue", limits.queue->write());
    }
    if (limits.rate) {
        object.add("rate_limit", limits.rate->write());
    }
}

/// It goes to other programs, none of which may take it for an option or for several words.
const std::string& checked_word(const Value& value, std::string_view also_allowed, std::string_view example) {
    const std::string& word = value.as_text();
    if (word.empty() || word.front() == '-' || !has_only_letters_digits_and(also_allowed, word)) {
        throw Invalid{value.place, "must be such as {}, not {}", example, value.brief()};
    }
    return word;
}

const std::string& checked_far_path(const Value& value) {
    const std::string& path = value.as_text();
    if (path.empty() || std::ranges::any_of(path, [](unsigned char c) { return c < ' '; })) {
        throw Invalid{value.place, "must be a path on that host, not {}", value.brief()};
    }
    return path;
}

HostEntry read_host(const std::string& name, const Value& body, Diagnostics& diagnostics) {
    HostEntry host{.name = name};
    Value key{name};
    key.place = body.place;
    diagnostics.attempt("a host's name", [&] { checked_name(key, "_-"); });
    const std::string subject = fmt::format("host {}", key.brief());
    if (!diagnostics.attempt(subject, [&] { (void)body.as_object(); })) {
        return host;
    }
    KeyReader keys{body, subject, diagnostics};
    keys.with("description", [](const Value& value) { (void)value.as_text(); });
    keys.with("address", [&](const Value& value) {
        host.address = checked_word(value, "._-:", R"("10.0.0.5" or "readout1.lab")");
        if (std::ranges::count(host.address, ':') == 1) {
            throw Invalid{value.place,
                          R"(takes no port: those are chosen for you, from the "ports" of "network" if you wish)"};
        }
        if (host.address == "0.0.0.0" || host.address == "::") {
            throw Invalid{value.place, "must be one at which other hosts reach it, not {}", value.brief()};
        }
    });
    keys.with("ssh", [&](const Value& value) {
        host.ssh = checked_word(value, "._-:@/[]%+", R"("daq@readout1" or "ssh://daq@readout1:2222")");
    });
    keys.with("daq", [&](const Value& value) { host.daq = checked_far_path(value); });
    keys.with("output", [&](const Value& value) { host.output = checked_far_path(value); });
    keys.with("kubernetes", [&](const Value& value) {
        (void)value.as_object();
        host.kubernetes = value;
    });
    host.limits = read_link_limits(keys);
    keys.refuse_others();
    return host;
}

}  // namespace

Value HostEntry::write() const {
    Value object = Value::object();
    for (const auto& [key, text] :
         {std::pair{"address", &address}, {"ssh", &ssh}, {"daq", &daq}, {"output", &output}}) {
        if (!text->empty()) {
            object.add(key, *text);
        }
    }
    write_link_limits(limits, object);
    if (!kubernetes.is_null()) {
        object.add("kubernetes", kubernetes);
    }
    return object;
}

Hosts Hosts::read(const Value& document, Diagnostics& diagnostics) {
    Hosts hosts;
    if (const Value* all = document.find("hosts")) {
        diagnostics.attempt(R"("hosts")", [&] {
            if (all->as_object().size() > max_hosts) {
                throw Invalid{all->place, "has more than {} entries", max_hosts};
            }
            for (const auto& [name, body] : all->as_object()) {
                hosts.entries.push_back(read_host(name, body, diagnostics));
            }
        });
    }
    if (std::ranges::count(hosts.entries, default_host, &HostEntry::name) == 0) {
        hosts.entries.push_back({.name = default_host, .is_implicit = true});
    }
    const Value* network = document.find("network");
    if (network != nullptr && diagnostics.attempt(R"("network")", [&] { (void)network->as_object(); })) {
        KeyReader keys{*network, R"("network")", diagnostics};
        keys.with("encrypt", [&](const Value& value) { hosts.encrypts = value.as_bool(); });
        keys.with("ports", [&](const Value& value) { hosts.ports = PortRange::read(value); });
        hosts.limits = read_link_limits(keys);
        keys.refuse_others();
    }
    return hosts;
}

void Hosts::write_to(Value& document) const {
    Value all = Value::object();
    for (const auto& host : entries) {
        if (!host.is_implicit) {
            all.add(host.name, host.write());
        }
    }
    if (all.as_object().empty()) {
        return;
    }
    Value network = Value::object({{"encrypt", encrypts}});
    if (ports.first != 0) {
        network.add("ports", ports.write());
    }
    write_link_limits(limits, network);
    document.add("hosts", std::move(all));
    document.add("network", std::move(network));
}

std::size_t Hosts::find(const Value& name) const {
    const auto found = std::ranges::find(entries, name.as_text(), &HostEntry::name);
    if (found != entries.end()) {
        return static_cast<std::size_t>(found - entries.begin());
    }
    if (entries.size() == 1 && entries.front().is_implicit) {
        throw Invalid{name.place, R"(names {}, but the topology has no "hosts")", name.brief()};
    }
    std::vector<std::string> names;
    std::ranges::transform(entries, std::back_inserter(names), &HostEntry::name);
    throw Invalid{name.place, R"(names {}, which is not among the "hosts".{})", name.brief(),
                  suggest(name.as_text(), names)};
}

std::uint64_t Hosts::queue_bytes(const HostEntry& to) const {
    return to.limits.queue.value_or(limits.queue.value_or(Size{default_queue_bytes})).bytes;
}

std::optional<double> Hosts::bytes_per_second(const HostEntry& to) const {
    const Rate rate = to.limits.rate.value_or(limits.rate.value_or(Rate{}));
    return rate.is_max() ? std::nullopt : std::optional{rate.per_second};
}

}  // namespace daqling
