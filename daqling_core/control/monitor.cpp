#include "daqling_core/control/monitor.hpp"

#include <algorithm>

#include "daqling_core/control/report.hpp"

namespace daqling {

void require_shared_memory(const Plan& plan, const std::filesystem::path& folder) {
    const std::uint64_t needed = plan.shared_bytes();
    const auto space = std::filesystem::space(folder);
    // A tmpfs without a limit reports no size at all.
    if (needed <= space.available || space.capacity == 0) {
        return;
    }
    const auto& largest = *std::ranges::max_element(plan.modules, {}, [](const auto& m) { return m.spec.ring_bytes; });
    throw Error{"{0}: ring needs {1}, and the whole system {2} ({3} bytes), but {4} has {5} ({6} bytes) free. {7} {4}.",
                largest.spec.name,
                Size{largest.spec.ring_bytes}.text(),
                Size{needed}.text(),
                needed,
                folder.string(),
                Size{space.available}.text(),
                space.available,
                largest.ring_advice.empty() ? "Enlarge" : largest.ring_advice + ", or enlarge"};
}

Monitor::Monitor(const Plan& plan, const Workspace& workspace) : plan_{plan} {
    std::map<std::string, std::size_t> indices;
    std::map<std::string, std::size_t> in_line;
    for (const auto& module : plan.modules) {
        indices.emplace(module.spec.name, indices.size());
        auto& producers = producers_.emplace_back();
        for (const auto& input : module.spec.inputs) {
            producers.push_back(indices.at(input.from));
            in_line[input.from] += module.spec.is_in_line() ? 1 : 0;
        }
        statuses_.push_back(Status::open(workspace.status(module.spec.name), module.spec));
        rings_.push_back(module.spec.output ? Ring::open(workspace.ring(module.spec.name)) : nullptr);
    }
    // A tap finds this beside the ring.
    for (const auto& module : plan.modules) {
        if (const ModuleSpec& spec = module.spec; spec.output) {
            const std::size_t around = in_line[spec.name];
            Value stream = spec.output->write();
            stream.add("bypasses_ring", around > 0 && around == spec.readers.size() + spec.samplers.size());
            replace_file(workspace.ring(spec.name).replace_extension("stream"), stream.dump());
        }
    }
}

std::vector<LinkLoad> Monitor::links(std::span<const ModuleSnapshot> modules) const {
    std::vector<LinkLoad> all;
    for (std::size_t to = 0; to < modules.size(); ++to) {
        for (std::size_t index = 0; index < producers_[to].size(); ++index) {
            const InputSpec& input = plan_.modules[to].spec.inputs[index];
            const std::size_t from = producers_[to][index];
            const auto [read, skipped] = modules[to].inputs.at(index);
            // The consumer's counts are the later ones.
            const std::uint64_t written = std::max(modules[from].count("records_out"), read + skipped);
            LinkLoad& link = all.emplace_back(
                LinkLoad{from, to, !input.cursor, input.stream.content == Content::decisions, written, read, skipped});
            if (!input.cursor) {
                continue;
            }
            const Ring& ring = *rings_[from];
            const auto capacity = static_cast<double>(ring.capacity());
            const Position cursor = ring.cursor(*input.cursor);
            link.fill = std::min(1.0, static_cast<double>(saturating_subtract(ring.shared().head, cursor)) / capacity);
            const auto stride = record_stride(modules[from].count("bytes_out") / std::max<std::uint64_t>(written, 1));
            link.backlog = std::min(link.fill, static_cast<double>((written - read - skipped) * stride) / capacity);
        }
    }
    return all;
}

Value Monitor::describe_links(std::span<const ModuleSnapshot> modules) const {
    Value list = Value::list();
    for (const auto& link : links(modules)) {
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
    all.reserve(statuses_.size());
    std::ranges::transform(statuses_, std::back_inserter(all), &Status::snapshot);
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
    if (const auto& ring = rings_[module]) {
        entry.set("ring", Value::object({{"bytes", ring->capacity()},
                                         {"used", ring->used_bytes()},
                                         {"path", ring->file().path().string()}}));
    }
}

Value Monitor::plots() const {
    Value all = Value::object();
    for (std::size_t module = 0; module < statuses_.size(); ++module) {
        Value own = Value::object();
        for (const auto& plot : statuses_[module]->plots()) {
            own.add(plot.name, Value::object({{"x_label", plot.x_label},
                                              {"y_label", plot.y_label},
                                              {"x", Value::list_of(plot.x)},
                                              {"y", Value::list_of(plot.y)}}));
        }
        if (!own.as_object().empty()) {
            all.add(plan_.modules[module].spec.name, std::move(own));
        }
    }
    return all;
}

std::string Monitor::explain_deadlock(std::span<const ModuleSnapshot> modules) const {
    std::size_t full = 0;
    while (!is_active(modules[full].phase) || modules[full].activity != Activity::waiting_for_space) {
        ++full;
    }
    const Ring& ring = *rings_[full];
    std::uint32_t slowest = 0;
    for (std::uint32_t cursor = 1; cursor < ring.cursors(); ++cursor) {
        slowest = ring.cursor(cursor) < ring.cursor(slowest) ? cursor : slowest;
    }
    const ModuleSpec& spec = plan_.modules[full].spec;
    const std::string& farm = plan_.modules[full].replica_of;
    return fmt::format(
        R"({0}: its ring of {1} is full, "{2}" holds it, and every module waits. Raise "ring" of "{3}".)", spec.name,
        Size{spec.ring_bytes}.text(), spec.readers.at(slowest), farm.empty() ? spec.name : farm);
}

}  // namespace daqling
