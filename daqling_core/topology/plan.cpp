#include "daqling_core/topology/plan.hpp"

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "daqling_core/config/document.hpp"
#include "daqling_core/module/setting_types.hpp"
#include "daqling_core/module/status.hpp"
#include "daqling_core/ring/ring.hpp"
#include "daqling_core/topology/order.hpp"
#include "daqling_core/topology/overrides.hpp"
#include "daqling_core/topology/placement.hpp"
#include "daqling_core/topology/topology.hpp"

namespace daqling {
namespace {

/// What a ring gets beyond its minimum unless the topology gives a size: enough to ride out a reader's hiccup, and
/// little enough to stay in cache and to fit a container's 64 MiB.
std::uint64_t default_headroom(const Stream& stream) {
    if (stream.live) {
        return 32U << 20U;  // Here a hiccup that outlasts the ring is a loss.
    }
    switch (stream.content) {
        case Content::decisions:
            return 64U << 10U;
        case Content::hits:
            return 2U << 20U;
        default:
            return 8U << 20U;
    }
}

std::string list_contents(const std::vector<Content>& contents) {
    std::string text;
    for (const auto content : contents) {
        text += (text.empty() ? "" : " or ") + name_of(content);
    }
    return text;
}

class PlanMaker {
public:
    PlanMaker(const Topology& topology, Diagnostics& diagnostics)
        : topology_{topology},
          diagnostics_{diagnostics},
          modules_(topology.modules.size()),
          demands_(modules_.size()) {}

    Plan make() {
        const auto order = flow_order(topology_, diagnostics_);
        for (const auto index : order) {
            plan_module(topology_.modules[index], index);
        }
        auto stages = start_order(topology_, live_modules(), diagnostics_);
        for (const auto index : order | std::views::reverse) {
            finish_module(index);
        }
        diagnostics_.throw_if_any();

        Plan plan{.name = topology_.name, .topology = topology_.write()};
        std::vector<std::size_t> planned_index(order.size());
        std::unordered_map<std::string, std::size_t> processes;
        for (const auto index : order) {
            const auto [process, is_new] = processes.emplace(topology_.modules[index].process, processes.size());
            if (is_new) {
                plan.processes.push_back(process->first);
            }
            modules_[index].process = process->second;
            planned_index[index] = plan.modules.size();
            plan.modules.push_back(std::move(modules_[index]));
        }
        for (auto& stage : stages) {
            std::ranges::transform(stage, stage.begin(), [&](std::size_t index) { return planned_index[index]; });
        }
        plan.start_order = std::move(stages);
        return plan;
    }

private:
    [[nodiscard]] std::vector<bool> live_modules() const {
        std::vector<bool> live(modules_.size());
        std::transform(modules_.begin(), modules_.end(), live.begin(),
                       [](const auto& module) { return module.spec.listens; });
        return live;
    }

    void plan_module(const ModuleEntry& entry, std::size_t index) {
        if (entry.faulty) {
            return;
        }
        ModuleSpec spec{.name = entry.name,
                        .type = entry.type->name,
                        .settings = entry.type->write_settings(entry.settings),
                        .cpus = entry.cpus};
        if (!connect_inputs(entry, spec)) {
            return;
        }
        Planner planner{spec, entry.given};
        try {
            entry.type->plan(entry.settings, planner);
            if (entry.type->has_output && !spec.output) {
                spec.output = planner.merged();
            }
        } catch (const Invalid& invalid) {
            diagnostics_.add(invalid.place(), "{} {}", entry.subject(), invalid.what());
            return;
        } catch (const std::exception& error) {
            diagnostics_.add(entry.place, "{}: {}", entry.subject(), error.what());
            return;
        }
        for (const auto& demand : planner.demands()) {
            auto& largest = demands_[entry.inputs.at(demand.input).module];
            largest = demand.bytes > largest.bytes ? demand : largest;
        }
        modules_[index].fed_live = spec.listens || std::ranges::any_of(entry.inputs, [&](const InputEntry& input) {
                                       return modules_[input.module].fed_live;
                                   });
        modules_[index].auto_cpus = entry.auto_cpus;
        modules_[index].spec = std::move(spec);
    }

    /// Returns whether all inputs are sound. Behind a faulty producer it fails without a word, as its fault is noted.
    bool connect_inputs(const ModuleEntry& entry, ModuleSpec& spec) {
        const auto& accepts = entry.type->accepts;
        if (accepts.empty() != entry.inputs.empty()) {
            if (accepts.empty()) {
                diagnostics_.add(entry.inputs.front().place, "{} is a source, and takes no inputs", entry.subject());
            } else {
                diagnostics_.add(entry.place, R"({} needs "inputs": an enabled module that gives {})", entry.subject(),
                                 list_contents(accepts));
            }
            return false;
        }
        for (const auto& input : entry.inputs) {
            diagnostics_.attempt(entry.subject(), [&] { connect(entry, input, spec); });
        }
        return spec.inputs.size() == entry.inputs.size();
    }

    void connect(const ModuleEntry& entry, const InputEntry& input, ModuleSpec& spec) {
        const ModuleEntry& producer_entry = topology_.modules[input.module];
        const std::string& from = producer_entry.name;
        if (producer_entry.type != nullptr && !producer_entry.type->has_output) {
            throw Invalid{input.place, R"(cannot read "{}": a {} has no output)", from, producer_entry.type->name};
        }
        ModuleSpec& producer = modules_[input.module].spec;
        if (!producer.output) {
            return;
        }
        const Content content = producer.output->content;
        if (std::ranges::find(entry.type->accepts, content) == entry.type->accepts.end()) {
            throw Invalid{input.place, R"(takes {}, but "{}" gives {})", list_contents(entry.type->accepts), from,
                          name_of(content)};
        }
        if (input.sampling && !entry.type->allows_sampling) {
            throw Invalid{input.place, R"(needs every record of "{}", so it cannot sample)", from};
        }
        if (input.sampling && (content == Content::answers || content == Content::events)) {
            throw Invalid{input.place, R"(cannot sample the {} of "{}" in this version)", name_of(content), from};
        }
        if (!input.sources.empty()) {
            check_picked_sources(input, from, *producer.output);
        }
        InputSpec connected{.from = from,
                            .stream = *producer.output,
                            .sources = input.sources,
                            .fed_live = modules_[input.module].fed_live};
        if (input.sampling) {
            producer.samplers.push_back(entry.name);
        } else {
            connected.cursor = static_cast<std::uint32_t>(producer.readers.size());
            producer.readers.push_back(entry.name);
        }
        spec.inputs.push_back(std::move(connected));
    }

    static void check_picked_sources(const InputEntry& input, const std::string& from, const Stream& stream) {
        if (stream.content != Content::fragments && stream.content != Content::hits) {
            throw Invalid{input.place, R"(cannot pick sources among the {} of "{}")", name_of(stream.content), from};
        }
        const auto known = stream.sources();
        for (const auto source : input.sources) {
            if (!stream.learns_sources && !known.empty() && !std::ranges::binary_search(known, source)) {
                throw Invalid{input.place,   R"(picks source {}, which "{}" does not have. Its ids go from {} to {})",
                              source,        from,
                              known.front(), known.back()};
            }
        }
    }

    /// What can be settled once all of a module's consumers are.
    void finish_module(std::size_t index) {
        const ModuleEntry& entry = topology_.modules[index];
        ModuleSpec& spec = modules_[index].spec;
        std::string& advice = modules_[index].ring_advice;
        for (std::size_t input = 0; input < spec.inputs.size(); ++input) {
            modules_[entry.inputs[input].module].spec.matched_by_time |=
                spec.matched_by_time && !spec.inputs[input].in_any_order;
        }
        if (!spec.output) {
            return;
        }
        // The extra quarter is for the batch that a reader has not released while it waits for its own output.
        const auto& demand = demands_[index];
        // A packet reader may keep its watermark back for up to half the ring.
        const std::uint64_t held = demand.bytes * (spec.output->learns_sources ? 3 : 1);
        const std::uint64_t least = (held + 4 * record_stride(spec.output->max_payload)) / 4 * 5;
        std::uint64_t wanted = least;
        if (entry.ring) {
            wanted = std::max(least, entry.ring->bytes);
        } else if (!spec.readers.empty() || !spec.samplers.empty()) {
            wanted += default_headroom(*spec.output);
        }
        spec.ring_bytes = round_up(wanted, page_bytes);
        if (demand.bytes > wanted / 2) {
            advice = demand.advice;
        } else if (wanted > least) {
            advice = fmt::format(R"({} "ring" of "{}")", entry.ring ? "Lower" : "Set a smaller", entry.name);
        }
        if (spec.ring_bytes > max_ring_bytes) {
            diagnostics_.add(entry.place, "{} would need a ring of {}, and the limit is {}. {}", entry.subject(),
                             Size{spec.ring_bytes}.text(), Size{max_ring_bytes}.text(), advice);
        }
    }

    const Topology& topology_;
    Diagnostics& diagnostics_;
    std::vector<PlannedModule> modules_;
    std::vector<Planner::Demand> demands_;  ///< The largest on each module's ring.
};

template <typename Load>
Plan plan_document(Load load, const Registry& registry, const std::vector<std::string>& overrides) {
    Diagnostics diagnostics;
    Value document;
    try {
        document = load(diagnostics);
    } catch (const Invalid& invalid) {
        diagnostics.add(invalid.place(), "{}", invalid.what());
        diagnostics.throw_if_any();
    }
    for (const auto& assignment : overrides) {
        apply_override(document, assignment, registry, diagnostics);
    }
    const Topology topology = read_topology(document, registry, diagnostics);
    Plan plan = PlanMaker{topology, diagnostics}.make();
    place_modules(plan);
    return plan;
}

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

}  // namespace

Plan plan_file(const std::filesystem::path& path, const Registry& registry, const std::vector<std::string>& overrides) {
    return plan_document([&](Diagnostics& diagnostics) { return load_document(path, diagnostics); }, registry,
                         overrides);
}

Plan plan_text(const std::string& text, const Registry& registry, const std::vector<std::string>& overrides) {
    const Origin origin{"topology", std::filesystem::current_path()};
    return plan_document([&](Diagnostics& diagnostics) { return parse_document(text, origin, diagnostics); }, registry,
                         overrides);
}

std::uint64_t Plan::shared_bytes() const {
    std::uint64_t bytes = 0;
    for (const auto& module : modules) {
        const auto cursors = static_cast<std::uint32_t>(module.spec.readers.size());
        bytes += Status::file_bytes(module.spec) +
                 (module.spec.output ? Ring::file_bytes(module.spec.ring_bytes, cursors) : 0);
    }
    return bytes;
}

Value Plan::describe() const {
    Value all = Value::object();
    for (const auto& module : modules) {
        const ModuleSpec& spec = module.spec;
        Value inputs = Value::list();
        for (const auto& input : spec.inputs) {
            inputs.push(input.from);
        }
        all.add(spec.name,
                Value::object({{"type", spec.type},
                               {"process", processes[module.process]},
                               {"inputs", std::move(inputs)},
                               {"output", spec.output ? name_of(spec.output->content) : Value{}},
                               {"sources", spec.output ? spec.output->sources().size() : 0},
                               {"ring_bytes", spec.ring_bytes},
                               {"finite", spec.finite},
                               {"listens", spec.listens},
                               {"settings", spec.settings},
                               {"card", spec.card},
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
            names.push(modules[index].spec.name);
        }
        stages.push(std::move(names));
    }
    return Value::object({{"name", name},
                          {"modules", std::move(all)},
                          {"processes", Value::list_of(processes)},
                          {"start_order", std::move(stages)},
                          {"shared_bytes", shared_bytes()},
                          {"interrupt_cpus", Value::list_of(interrupt_cpus)},
                          {"remarks", Value::list_of(remarks)}});
}

}  // namespace daqling
