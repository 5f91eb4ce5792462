#include "daqling_core/topology/plan.hpp"

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "daqling_core/config/document.hpp"
#include "daqling_core/platform/memory.hpp"
#include "daqling_core/topology/budget.hpp"
#include "daqling_core/topology/crossings.hpp"
#include "daqling_core/topology/order.hpp"
#include "daqling_core/topology/overrides.hpp"
#include "daqling_core/topology/placement.hpp"
#include "daqling_core/topology/replicas.hpp"
#include "daqling_core/topology/sharing.hpp"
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

RingSize size_ring(const ModuleEntry& entry, const Stream& stream, const Planner::Demand& demand, bool is_read) {
    // A packet reader may keep its watermark back for up to half the ring.
    const std::uint64_t held = demand.bytes * (stream.learns_sources ? 3 : 1);
    // The extra quarter is for the batch that a reader has not released while it waits for its own output.
    const std::uint64_t least = (held + 4 * record_stride(stream.max_payload)) / 4 * 5;
    const std::uint64_t wanted =
        entry.ring ? std::max(least, entry.ring->bytes) : least + (is_read ? default_headroom(stream) : 0);
    RingSize ring{round_up(wanted, page_bytes)};
    if (demand.bytes > wanted / 2) {
        ring.advice = demand.advice;
    } else if (wanted > least) {
        ring.advice = fmt::format(R"({} "ring" of "{}")", entry.ring ? "Lower" : "Set a smaller",
                                  entry.replica_of.empty() ? entry.name : entry.replica_of);
    }
    return ring;
}

std::string list_contents(const std::vector<Content>& contents) {
    std::string text;
    for (const auto content : contents) {
        text += (text.empty() ? "" : " or ") + name_of(content);
    }
    return text;
}

/// A module that has data beside decisions goes by the sources of those. Each buffer would else keep a list of the
/// whole detector's.
void shed_sources_of_decisions(ModuleSpec& spec) {
    const auto has_decisions = [](const InputSpec& input) { return input.stream.content == Content::decisions; };
    if (spec.output && !std::ranges::all_of(spec.inputs, has_decisions)) {
        for (auto& input : spec.inputs) {
            if (has_decisions(input)) {
                input.stream.groups.clear();
            }
        }
    }
}

class PlanMaker {
public:
    PlanMaker(const Topology& topology, Diagnostics& diagnostics)
        : written_{topology},
          budget_{Budget::for_streams(diagnostics)},
          topology_{spell_out_replicas(topology, budget_, diagnostics)},
          diagnostics_{diagnostics},
          modules_(topology_.modules.size()),
          splits_(modules_.size()),
          producers_(modules_.size()),
          needs_(modules_.size()) {}

    Plan make() {
        const auto order = flow_order(topology_, diagnostics_);
        for (const auto index : order) {
            plan_module(index);
            charge(index);
        }
        keep_processes_on_one_host();
        settle_failure_policies();
        refuse_futile_restarts();
        auto stages = start_order(topology_, live_modules(), diagnostics_);
        for (const auto index : order | std::views::reverse) {
            finish_module(index);
        }
        diagnostics_.throw_if_any();

        Plan plan{.name = topology_.name, .topology = written_.write(), .alarms = written_.alarms};
        FarRings far_rings;
        std::vector<std::size_t> planned_index(order.size());
        std::unordered_map<std::string, std::size_t> processes;
        for (const auto index : order) {
            const auto [process, is_new] = processes.emplace(topology_.modules[index].process_name(), processes.size());
            if (is_new) {
                plan.processes.push_back(process->first);
            }
            modules_[index].process = process->second;
            planned_index[index] = plan.modules.size();
            for (const auto& [host, need] : needs_[index]) {
                far_rings[{plan.modules.size(), host}] = need.ring;
            }
            plan.modules.push_back(std::move(modules_[index]));
        }
        for (auto& stage : stages) {
            std::ranges::transform(stage, stage.begin(), [&](std::size_t index) { return planned_index[index]; });
        }
        plan.start_order = std::move(stages);
        spread_over_hosts(plan, topology_.hosts, far_rings);
        return plan;
    }

private:
    /// What the readers on one host need of a module's ring.
    struct Need {
        Planner::Demand demand;  ///< The largest.
        RingSize ring;
        bool is_matched = false;  ///< One of them relies on its order.
    };

    void keep_processes_on_one_host() {
        std::unordered_map<std::string, const ModuleEntry*> firsts;
        for (const auto& entry : topology_.modules) {
            const ModuleEntry& first = *firsts.emplace(entry.process_name(), &entry).first->second;
            if (!entry.faulty && !first.faulty && topology_.host_of(first) != topology_.host_of(entry)) {
                diagnostics_.add(entry.place, R"("{}" and "{}" share the process "{}", so they need the same "host")",
                                 first.name, entry.name, entry.process_name());
            }
        }
    }

    [[nodiscard]] std::vector<bool> live_modules() const {
        std::vector<bool> live(modules_.size());
        std::transform(modules_.begin(), modules_.end(), live.begin(),
                       [](const auto& module) { return module.spec.listens; });
        return live;
    }

    /// "on_failure" holds for a whole process.
    void settle_failure_policies() {
        std::unordered_map<std::string, const ModuleEntry*> stated;
        std::unordered_map<std::string, std::uint32_t> limits;
        for (const auto& entry : topology_.modules) {
            if (entry.max_restarts) {
                auto& limit = limits.emplace(entry.process_name(), *entry.max_restarts).first->second;
                limit = std::min(limit, *entry.max_restarts);
            }
            if (!entry.on_failure) {
                continue;
            }
            const ModuleEntry& first = *stated.emplace(entry.process_name(), &entry).first->second;
            if (first.on_failure != entry.on_failure && entry.replica.index == 0) {
                diagnostics_.add(entry.place, R"({} and {} share the process "{}", so they need the same "on_failure")",
                                 first.subject(), entry.subject(), entry.process_name());
            }
        }
        for (std::size_t index = 0; index < modules_.size(); ++index) {
            const std::string& process = topology_.modules[index].process_name();
            if (const auto found = stated.find(process); found != stated.end()) {
                modules_[index].on_failure = found->second->on_failure.value_or(OnFailure::stop);
            }
            modules_[index].max_restarts = limits.emplace(process, default_max_restarts).first->second;
        }
    }

    void refuse_futile_restarts() {
        for (std::size_t index = 0; index < modules_.size(); ++index) {
            const ModuleEntry& entry = topology_.modules[index];
            if (!modules_[index].spec.is_in_line() || modules_[index].on_failure != OnFailure::restart) {
                continue;
            }
            if (const ModuleSpec& source = modules_[entry.inputs.front().module].spec; !source.listens) {
                diagnostics_.add(entry.place,
                                 R"({} would get the records of "{}" twice, as that plays them again after a restart. )"
                                 R"(Leave out "inline", or choose another "on_failure")",
                                 entry.subject(), source.name);
            }
        }
    }

    void charge(std::size_t index) {
        const ModuleSpec& spec = modules_[index].spec;
        std::uint64_t bytes = footprint(spec.findings) + (spec.output ? footprint(*spec.output) : 0);
        for (std::size_t input = 0; input < spec.inputs.size(); ++input) {
            const PlannedModule& producer = modules_[producers_[index][input]];
            bytes += footprint(spec.inputs[input]);
            bytes += producer.host == modules_[index].host ? 0 : footprint_of_crossing(spec.inputs[input]);
        }
        budget_.spend(bytes, topology_.modules[index]);
    }

    /// Plans a module, or all replicas from the one at `first`.
    void plan_module(std::size_t first) {
        const ModuleEntry& entry = topology_.modules[first];
        std::vector<Link> links;
        if (entry.faulty || entry.replica.index > 0 || !link_inputs(entry, links)) {
            return;
        }
        try {
            // With all of the inputs: that shows how replicas share them, and what the rings must hold.
            ModuleSpec whole = plan_with(entry, links);
            if (entry.replica.count == 1) {
                adopt(first, std::move(whole), links);
            } else {
                plan_replicas(first, whole, std::move(links));
            }
        } catch (const Invalid& invalid) {
            diagnostics_.add(invalid.place(), "{} {}", entry.subject(), invalid.what());
        } catch (const std::exception& error) {
            diagnostics_.add(entry.place, "{}: {}", entry.subject(), error.what());
        }
    }

    void plan_replicas(std::size_t first, const ModuleSpec& whole, std::vector<Link> links) {
        const ModuleEntry& entry = topology_.modules[first];
        if (whole.output && whole.output->content == Content::decisions) {
            throw Invalid{
                entry.place,
                R"(cannot have "replicas": decisions are numbered in one series. Give replicas to what feeds it)"};
        }
        for (std::size_t index = 0; index < links.size(); ++index) {
            links[index].input.to_every_replica = whole.shares_by_itself || whole.inputs[index].to_every_replica;
        }
        const auto shares = share_out(links, entry.replica.count);
        const auto shared_links = [](const std::vector<Link>& some) {
            return std::ranges::count(some, false, [](const Link& link) { return link.input.to_every_replica; });
        };
        if (const auto idle = std::ranges::find(shares, 0, shared_links);
            idle != shares.end() && shared_links(links) > 0) {
            throw Invalid{entry.place, R"(has {} replicas, but sources for only {}. Lower "replicas")",
                          entry.replica.count, idle - shares.begin()};
        }
        for (std::size_t index = 0; index < shares.size(); ++index) {
            adopt(first + index, plan_with(topology_.modules[first + index], shares[index]), shares[index]);
            splits_[first + index] = split_of(whole);
        }
    }

    ModuleSpec plan_with(const ModuleEntry& entry, const std::vector<Link>& links) {
        ModuleSpec spec{.name = entry.name,
                        .type = entry.type->name,
                        .settings = entry.type->write_settings(entry.settings),
                        .replica = entry.replica,
                        .cpus = entry.cpus};
        std::ranges::transform(links, std::back_inserter(spec.inputs), &Link::input);
        Planner planner{spec, entry.given};
        entry.type->plan(entry.settings, planner);
        if (entry.type->has_output && !spec.output) {
            spec.output = planner.merged();
        }
        for (const auto& demand : planner.demands()) {
            // What a module needs with all of its inputs, each of its replicas needs on its own host.
            for (const auto host : entry.hosts.empty() ? std::vector{topology_.host_of(entry)} : entry.hosts) {
                auto& largest = needs_[links.at(demand.input).producer][host].demand;
                largest = demand.bytes > largest.bytes ? demand : largest;
            }
        }
        return spec;
    }

    /// Puts a module into the plan, and gives it its places in its producers' rings.
    void adopt(std::size_t index, ModuleSpec spec, const std::vector<Link>& links) {
        const std::size_t host = modules_[index].host = topology_.host_of(topology_.modules[index]);
        for (std::size_t input = 0; input < links.size(); ++input) {
            needs_[links[input].producer].try_emplace(host);
            producers_[index].push_back(links[input].producer);
            ModuleSpec& producer = modules_[links[input].producer].spec;
            if (auto& cursor = spec.inputs[input].cursor) {
                cursor = static_cast<std::uint32_t>(producer.readers.size());
                producer.readers.push_back(spec.name);
            } else {
                producer.samplers.push_back(spec.name);
            }
        }
        PlannedModule& module = modules_[index];
        module.fed_live = spec.listens || std::ranges::any_of(spec.inputs, &InputSpec::fed_live);
        module.auto_cpus = topology_.modules[index].auto_cpus;
        module.replica_of = topology_.modules[index].replica_of;
        module.spec = std::move(spec);
        shed_sources_of_decisions(module.spec);
    }

    /// Returns whether all inputs are sound. Behind a faulty producer it fails without a word, as its fault is noted.
    bool link_inputs(const ModuleEntry& entry, std::vector<Link>& links) {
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
        bool sound = true;
        std::uint64_t bytes = 0;
        for (const auto& input : entry.inputs) {
            if (topology_.modules[input.module].replica.index == 0) {
                std::vector<Link> more;
                sound = diagnostics_.attempt(entry.subject(), [&] { more = links_to(entry, input); }) &&
                        !more.empty() && sound;
                for (auto& link : more) {
                    const std::uint32_t copies =
                        is_paired_by_number(link, entry.replica.count) ? 1 : entry.replica.count;
                    bytes += copies * footprint(link.input);
                    links.push_back(std::move(link));
                }
                budget_.require(bytes, entry);
            }
        }
        return sound;
    }

    /// To the module that `input` names, or to all its replicas. None if that is faulty.
    [[nodiscard]] std::vector<Link> links_to(const ModuleEntry& entry, const InputEntry& input) const {
        const ModuleEntry& producer = topology_.modules[input.module];
        const std::string& from = producer.replica_of.empty() ? producer.name : producer.replica_of;
        if (producer.type != nullptr && !producer.type->has_output) {
            throw Invalid{input.place, R"(cannot read "{}": a {} has no output)", from, producer.type->name};
        }
        std::vector<Link> links;
        for (std::size_t index = input.module; index < input.module + producer.replica.count; ++index) {
            const ModuleSpec& spec = modules_[index].spec;
            if (!spec.output) {
                return {};
            }
            links.push_back({{.from = spec.name,
                              .stream = *spec.output,
                              .cursor = input.sampling ? std::nullopt : std::optional{0U},
                              .fed_live = modules_[index].fed_live,
                              .replica_of = splits_[index] == Share::Rule::by_number ? from : "",
                              .in_line_workers = entry.in_line ? spec.workers : 0},
                             index,
                             spec.replica,
                             splits_[index]});
        }
        const Content content = links.front().input.stream.content;
        if (std::ranges::find(entry.type->accepts, content) == entry.type->accepts.end()) {
            throw Invalid{input.place, R"(takes {}, but "{}" gives {})", list_contents(entry.type->accepts), from,
                          name_of(content)};
        }
        if (entry.in_line && content != Content::fragments) {
            throw Invalid{input.place, R"(can be "inline" only for packets, and "{}" gives {})", from,
                          name_of(content)};
        }
        if (input.sampling && !entry.type->allows_sampling) {
            throw Invalid{input.place, R"(needs every record of "{}", so it cannot sample)", from};
        }
        if (!input.sources.empty()) {
            pick_sources(links, input.sources, from, input.place);
        }
        return links;
    }

    /// What can be settled once all of a module's consumers are.
    void finish_module(std::size_t index) {
        const ModuleEntry& entry = topology_.modules[index];
        ModuleSpec& spec = modules_[index].spec;
        for (std::size_t input = 0; input < spec.inputs.size(); ++input) {
            const std::size_t producer = producers_[index][input];
            const bool by_time = spec.matched_by_time && !spec.inputs[input].in_any_order;
            modules_[producer].spec.matched_by_time |= by_time;
            modules_[producer].spec.matched_by_sequence |= spec.matched_by_sequence;
            needs_[producer][modules_[index].host].is_matched |= by_time || spec.matched_by_sequence;
        }
        if (!spec.output) {
            return;
        }
        // Even if nobody reads them, whole events must fit, or a tap would never see one.
        const bool is_read = !spec.readers.empty() || !spec.samplers.empty() || is_framed(spec.output->content);
        auto& needs = needs_[index];
        Need& own = needs[modules_[index].host];
        const Planner::Demand largest =
            std::ranges::max(needs | std::views::values, {}, [](const Need& need) { return need.demand.bytes; }).demand;
        for (auto& [host, need] : needs) {
            // Decisions stay in their own ring for as long as in any other. How long a packet reader waits for a source
            // goes by its own ring, and whoever waits with it needs as much.
            const bool waits = spec.is_source() && spec.output->learns_sources && (need.is_matched || &need == &own);
            const bool needs_all = waits || spec.output->content == Content::decisions;
            need.ring = size_ring(entry, *spec.output, needs_all ? largest : need.demand, is_read);
        }
        spec.ring_bytes = own.ring.bytes;
        modules_[index].ring_advice = own.ring.advice;
        if (const RingSize ring = size_ring(entry, *spec.output, largest, is_read); ring.bytes > max_ring_bytes) {
            diagnostics_.add(entry.place, "{} would need a ring of {}, and the limit is {}. {}", entry.subject(),
                             Size{ring.bytes}.text(), Size{max_ring_bytes}.text(), ring.advice);
        }
    }

    const Topology& written_;
    Budget budget_;
    Topology topology_;  ///< With its replicas spelled out.
    Diagnostics& diagnostics_;
    std::vector<PlannedModule> modules_;
    std::vector<Share::Rule> splits_;
    std::vector<std::vector<std::size_t>> producers_;  ///< For each input of each module.
    std::vector<std::map<std::size_t, Need>> needs_;   ///< Of each module's ring, by host.
};

template <typename Load>
Value load_or_throw(Load load, Diagnostics& diagnostics) {
    try {
        return load(diagnostics);
    } catch (const Invalid& invalid) {
        diagnostics.add(invalid.place(), "{}", invalid.what());
        diagnostics.throw_if_any();
        throw;
    }
}

template <typename Load>
Plan plan_document(Load load, const Registry& base, const std::vector<std::string>& overrides,
                   const std::vector<std::filesystem::path>& folders = {}) {
    Diagnostics diagnostics;
    Value document = load_or_throw(load, diagnostics);
    const auto registry = std::make_shared<Registry>(base);
    auto plugins = add_plugin_folders(document, *registry, diagnostics);
    for (std::size_t index = 0; index < overrides.size(); ++index) {
        const auto folder = index < folders.size() ? folders[index] : std::filesystem::current_path();
        apply_override(document, overrides[index], folder, *registry, diagnostics);
    }
    Topology topology = read_topology(document, *registry, diagnostics);
    topology.plugins = std::move(plugins);
    Plan plan = PlanMaker{topology, diagnostics}.make();
    plan.registry = registry;
    if (plan.hosts.empty()) {
        place_modules(plan);
    }
    return plan;
}

}  // namespace

Plan plan_file(const std::filesystem::path& path, const Registry& registry, const std::vector<std::string>& overrides,
               const std::vector<std::filesystem::path>& folders) {
    return plan_document([&](Diagnostics& diagnostics) { return load_document(path, diagnostics); }, registry,
                         overrides, folders);
}

Plan plan_text(const std::string& text, const Registry& registry, const std::vector<std::string>& overrides,
               const std::filesystem::path& folder) {
    const Origin origin{"topology", folder};
    return plan_document([&](Diagnostics& diagnostics) { return parse_document(text, origin, diagnostics); }, registry,
                         overrides);
}

std::vector<std::filesystem::path> plugin_folders_of(const std::filesystem::path& path) {
    Diagnostics diagnostics;
    Registry registry;
    const Value document = load_or_throw([&](Diagnostics& faults) { return load_document(path, faults); }, diagnostics);
    auto folders = add_plugin_folders(document, registry, diagnostics);
    diagnostics.throw_if_any();
    return folders;
}

}  // namespace daqling
