#include "daqling_core/control/monitor.hpp"

#include <algorithm>

#include "daqling_core/control/report.hpp"

namespace daqling {

Monitor::Monitor(const Plan& plan, std::shared_ptr<Gauges> gauges) : plan_{plan}, gauges_{std::move(gauges)} {
    std::map<std::string, std::size_t> indices;
    for (const auto& module : plan.modules) {
        indices.emplace(module.spec.name, indices.size());
        auto& writers = writers_.emplace_back();
        for (const auto& input : module.spec.inputs) {
            writers.push_back(indices.at(input.writer()));
        }
    }
    for (const auto& crossing : plan.crossings) {
        crossings_[crossing.receiver] = crossing;
    }
}

std::vector<LinkLoad> Monitor::links(std::span<const ModuleSnapshot> modules) const {
    std::vector<RingLevels> levels;
    std::vector<LinkLoad> all;
    for (std::size_t to = 0; to < modules.size(); ++to) {
        levels.push_back(gauges_->levels(to));
        for (std::size_t index = 0; index < writers_[to].size(); ++index) {
            const InputSpec& input = plan_.modules[to].spec.inputs[index];
            const std::size_t from = writers_[to][index];
            const auto [read, skipped] = modules[to].inputs.at(index);
            // The consumer's counts are the later ones.
            const std::uint64_t written = std::max(modules[from].count("records_out"), read + skipped);
            LinkLoad& link = all.emplace_back(
                LinkLoad{from, to, !input.cursor, input.stream.content == Content::decisions, written, read, skipped});
            if (!input.cursor) {
                continue;
            }
            const auto capacity = static_cast<double>(plan_.modules[from].spec.ring_bytes);
            link.fill = std::min(1.0, static_cast<double>(levels[from].unreleased.at(*input.cursor)) / capacity);
            const auto stride = record_stride(modules[from].count("bytes_out") / std::max<std::uint64_t>(written, 1));
            link.backlog = std::min(link.fill, static_cast<double>((written - read - skipped) * stride) / capacity);
        }
    }
    for (const auto& crossing : plan_.crossings) {
        const ModuleSnapshot& sender = modules[crossing.sender];
        const std::uint64_t read = modules[crossing.receiver].count("records_out");
        const double fill = std::min(1.0, static_cast<double>(sender.count(link_counter::queued_bytes)) /
                                              static_cast<double>(crossing.queue_bytes));
        all.push_back({.from = crossing.sender,
                       .to = crossing.receiver,
                       .written = std::max(sender.count(link_counter::sent), read),
                       .read = read,
                       .fill = fill,
                       .backlog = fill});
    }
    return all;
}

Value Monitor::describe_links(std::span<const ModuleSnapshot> modules) const {
    Value list = Value::list();
    for (auto link : links(modules)) {
        if (plan_.modules[link.to].spec.is_link_end()) {
            continue;
        }
        if (const auto found = crossings_.find(link.from); found != crossings_.end()) {
            link.from = found->second.producer;
            link.skipped += left_behind_by(modules[found->second.sender]);
            link.written = std::max(modules[link.from].count("records_out"), link.read + link.skipped);
        }
        list.push(Value::object({{"from", plan_.modules[link.from].spec.name},
                                 {"to", plan_.modules[link.to].spec.name},
                                 {"sampling", link.sampling},
                                 {"written", link.written},
                                 {"read", link.read},
                                 {"skipped", link.skipped},
                                 {"fill", link.fill}}));
    }
    return list;
}

std::vector<ModuleSnapshot> Monitor::snapshots() const {
    std::vector<ModuleSnapshot> all;
    all.reserve(writers_.size());
    for (std::size_t module = 0; module < writers_.size(); ++module) {
        all.push_back(gauges_->snapshot(module));
    }
    return all;
}

void Monitor::describe(std::size_t module, const ModuleSnapshot& snapshot, Value& entry) const {
    Value losses = Value::object();
    std::uint64_t lost = 0;
    for (const auto& [id, source] : snapshot.sources) {
        lost += source.lost;
    }
    if (lost > 0) {
        losses.add("lost", lost);
    }
    for (const auto& counter : snapshot.counters) {
        if (counter.effect == Effect::loss && counter.value > 0) {
            losses.set(counter.name, counter.value);
        }
    }
    entry.set("counters", write_counters(snapshot));
    entry.set("losses", std::move(losses));
    entry.set("held_back", is_active(snapshot.phase) && snapshot.activity == Activity::waiting_for_space);
    entry.set("restarts", snapshot.restarts);
    if (plan_.modules[module].spec.inputs.empty()) {
        entry.set("sources", write_sources(snapshot));
    }
    if (const ModuleSpec& spec = plan_.modules[module].spec; spec.output) {
        const RingLevels levels = gauges_->levels(module);
        const std::uint64_t used = levels.unreleased.empty() ? 0 : std::ranges::max(levels.unreleased);
        entry.set("ring", Value::object({{"bytes", spec.ring_bytes}, {"used", used}, {"path", levels.path}}));
    }
}

void Monitor::refresh(Value::Members& entries) const {
    auto entry = entries.begin();
    for (std::size_t module = 0; module < writers_.size() && entry != entries.end(); ++module) {
        if (!plan_.modules[module].spec.is_link_end()) {
            describe(module, gauges_->snapshot(module), (entry++)->value);
        }
    }
}

std::string Monitor::slowest_reader(std::size_t module) const {
    const auto unreleased = gauges_->levels(module).unreleased;
    const auto slowest = std::ranges::max_element(unreleased) - unreleased.begin();
    return plan_.modules[module].spec.readers.at(static_cast<std::size_t>(slowest));
}

std::string Monitor::explain_deadlock(std::span<const ModuleSnapshot> modules) const {
    const auto is_full = [&](std::size_t module) {
        return is_active(modules[module].phase) && modules[module].activity == Activity::waiting_for_space;
    };
    std::size_t full = 0;
    while (!is_full(full)) {
        ++full;
    }
    std::size_t producer = full;
    for (const auto& crossing : plan_.crossings) {
        const bool holds_it = crossing.producer == full && is_full(crossing.receiver) &&
                              slowest_reader(full) == plan_.modules[crossing.sender].spec.name;
        if (holds_it || crossing.receiver == full) {
            producer = crossing.producer;
            full = crossing.receiver;
        }
    }
    const ModuleSpec& spec = plan_.modules[full].spec;
    const PlannedModule& named = plan_.modules[producer];
    return fmt::format(
        R"({0}: its ring of {1} is full, "{2}" holds it, and every module waits. Raise "ring" of "{3}".)", spec.name,
        Size{spec.ring_bytes}.text(), slowest_reader(full),
        named.replica_of.empty() ? named.spec.name : named.replica_of);
}

}  // namespace daqling
