// The part of `Plan` that tells what it holds.

#include <algorithm>
#include <map>

#include "daqling_core/module/setting_types.hpp"
#include "daqling_core/module/status.hpp"
#include "daqling_core/ring/ring.hpp"
#include "daqling_core/topology/plan.hpp"

namespace daqling {
namespace {

/// Of the packets that a source gives, or that another module takes. Null where only the wire will tell.
Value largest_packet(const ModuleSpec& spec) {
    std::uint32_t largest = 0;
    const auto consider = [&](const Stream& stream) {
        if (stream.content != Content::fragments) {
            return;
        }
        for (const auto& group : stream.groups) {
            largest =
                std::max(largest, group.format.fixed_size.value_or(stream.learns_sources ? 0 : stream.max_payload));
        }
    };
    if (spec.inputs.empty() && spec.output) {
        consider(*spec.output);
    }
    for (const auto& input : spec.inputs) {
        consider(input.stream);
    }
    return largest == 0 ? Value{} : Value{largest};
}

/// What a live reader gives when all its sources send. Null unless its format tells.
Value live_bytes_per_second(const ModuleSpec& spec) {
    if (!spec.listens || !spec.output || spec.output->volume.bytes_per_tick == 0) {
        return {};
    }
    return spec.output->volume.bytes_per_tick * spec.output->clock_hz;
}

std::uint64_t shared_bytes_of(const ModuleSpec& spec) {
    const auto cursors = static_cast<std::uint32_t>(spec.readers.size());
    return Status::file_bytes(spec) + (spec.output ? Ring::file_bytes(spec.ring_bytes, cursors) : 0);
}

Value describe_hosts(const Plan& plan) {
    struct Load {
        std::vector<std::string> modules;
        std::vector<std::string> processes;
        std::uint64_t shared_bytes = 0;
        std::uint64_t queue_bytes = 0;
        std::uint32_t threads = 0;
    };
    std::vector<Load> loads(std::max<std::size_t>(plan.hosts.size(), 1));
    std::vector<bool> is_listed(plan.processes.size());
    for (const auto& module : plan.modules) {
        Load& load = loads[module.host];
        if (!module.spec.is_link_end()) {
            load.modules.push_back(module.spec.name);
            load.threads += module.spec.is_in_line() ? 0 : module.spec.workers;
        }
        if (!is_listed[module.process]) {
            is_listed[module.process] = true;
            load.processes.push_back(plan.processes[module.process]);
            load.threads += module.spec.is_link_end() ? 1 : 0;
        }
        load.shared_bytes += shared_bytes_of(module.spec);
    }
    for (const auto& crossing : plan.crossings) {
        loads[plan.modules[crossing.sender].host].queue_bytes += crossing.queue_bytes;
        loads[plan.modules[crossing.receiver].host].queue_bytes += link_window(crossing.queue_bytes);
    }
    Value all = Value::object();
    for (std::size_t index = 0; index < plan.hosts.size(); ++index) {
        const Value given = plan.hosts[index].write();
        const Load& load = loads[index];
        Value host = Value::object({{"implicit", plan.hosts[index].is_implicit},
                                    {"modules", Value::list_of(load.modules)},
                                    {"processes", Value::list_of(load.processes)},
                                    {"shared_bytes", load.shared_bytes},
                                    {"queue_bytes", load.queue_bytes},
                                    {"threads", load.threads}});
        for (const auto* key : {"address", "ssh", "daq", "output", "kubernetes"}) {
            host.add(key, given.find(key) != nullptr ? given.at(key) : Value{});
        }
        all.add(plan.hosts[index].name, std::move(host));
    }
    return all;
}

Value describe_crossings(const Plan& plan) {
    Value all = Value::object();
    for (const auto& crossing : plan.crossings) {
        Value entry = plan.describe(crossing);
        entry.add("ring_bytes", plan.modules[crossing.receiver].spec.ring_bytes);
        all.add(plan.modules[crossing.sender].spec.name, std::move(entry));
    }
    return all;
}

Value needed_memory(const ModuleSpec& spec) {
    const Value* memory = spec.findings.is_object() ? spec.findings.find("memory") : nullptr;
    return memory != nullptr ? *memory : Value::object();
}

}  // namespace

std::uint64_t Plan::shared_bytes() const {
    std::uint64_t bytes = 0;
    for (const auto& module : modules) {
        bytes += shared_bytes_of(module.spec);
    }
    return bytes;
}

Value Plan::describe(const Crossing& crossing) const {
    const PlannedModule& receiver = modules[crossing.receiver];
    Value consumers = Value::list_of(receiver.spec.readers);
    for (const auto& sampler : receiver.spec.samplers) {
        consumers.push(sampler);
    }
    return Value::object({{"from", modules[crossing.producer].spec.name},
                          {"to", std::move(consumers)},
                          {"from_host", hosts[modules[crossing.producer].host].name},
                          {"to_host", hosts[receiver.host].name},
                          {"queue", crossing.queue_bytes}});
}

Value Plan::describe() const {
    Value all = Value::object();
    for (const auto& module : modules) {
        const ModuleSpec& spec = module.spec;
        if (spec.is_link_end()) {
            continue;
        }
        const Stream* output = spec.output ? &*spec.output : nullptr;
        Value inputs = Value::list();
        for (const auto& input : spec.inputs) {
            inputs.push(input.from);
        }
        all.add(spec.name,
                Value::object({{"type", spec.type},
                               {"replica_of", module.replica_of.empty() ? Value{} : Value{module.replica_of}},
                               {"process", processes[module.process]},
                               {"host", hosts.empty() ? Value{} : Value{hosts[module.host].name}},
                               {"inputs", std::move(inputs)},
                               {"output", output != nullptr ? name_of(output->content) : Value{}},
                               {"sources", output != nullptr ? output->sources().size() : 0},
                               {"ring_bytes", spec.ring_bytes},
                               {"finite", spec.finite},
                               {"listens", spec.listens},
                               {"inline", spec.is_in_line()},
                               {"settings", spec.settings},
                               {"card", spec.card},
                               {"memory", needed_memory(spec)},
                               {"workers", spec.workers},
                               {"cpus", Value::list_of(spec.cpus)},
                               {"numa_node", SettingType<std::optional<std::uint32_t>>::write(spec.numa_node)},
                               {"largest_packet", largest_packet(spec)},
                               {"bytes_per_second", live_bytes_per_second(spec)}}));
    }
    Value stages = Value::list();
    for (const auto& stage : start_order) {
        Value names = Value::list();
        for (const auto index : stage) {
            if (!modules[index].spec.is_link_end()) {
                names.push(modules[index].spec.name);
            }
        }
        if (!names.as_list().empty()) {
            stages.push(std::move(names));
        }
    }
    return Value::object({{"name", name},
                          {"modules", std::move(all)},
                          {"processes", Value::list_of(processes)},
                          {"start_order", std::move(stages)},
                          {"shared_bytes", shared_bytes()},
                          {"hosts", describe_hosts(*this)},
                          {"network", Value::object({{"encrypt", encrypts}, {"ports", ports.write()}})},
                          {"crossings", describe_crossings(*this)},
                          {"interrupt_cpus", Value::list_of(interrupt_cpus)},
                          {"remarks", Value::list_of(remarks)}});
}

}  // namespace daqling
