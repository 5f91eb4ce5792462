#include "daqling_core/topology/order.hpp"

#include <algorithm>
#include <limits>
#include <ranges>

namespace daqling {
namespace {

/// For each module, those that must come before it.
using Predecessors = std::vector<std::vector<Reference>>;

/// Groups of modules whose predecessors are all in earlier groups. Modules in or behind a cycle are in none.
std::vector<std::vector<std::size_t>> layers(const Predecessors& predecessors) {
    std::vector<std::vector<std::size_t>> successors(predecessors.size());
    std::vector<std::size_t> waiting_for(predecessors.size());
    std::vector<std::size_t> layer;
    for (std::size_t module = 0; module < predecessors.size(); ++module) {
        for (const auto& before : predecessors[module]) {
            successors[before.module].push_back(module);
        }
        waiting_for[module] = predecessors[module].size();
        if (waiting_for[module] == 0) {
            layer.push_back(module);
        }
    }
    std::vector<std::vector<std::size_t>> result;
    while (!layer.empty()) {
        result.push_back(std::exchange(layer, {}));
        for (const auto module : result.back()) {
            for (const auto next : successors[module]) {
                if (--waiting_for[next] == 0) {
                    layer.push_back(next);
                }
            }
        }
    }
    return result;
}

/// The references that form one cycle, each to the predecessor of the one before. Empty if there is no cycle.
std::vector<Reference> find_cycle(const Predecessors& predecessors) {
    std::vector<bool> stuck(predecessors.size(), true);
    for (const auto& layer : layers(predecessors)) {
        for (const auto module : layer) {
            stuck[module] = false;
        }
    }
    auto module = static_cast<std::size_t>(std::find(stuck.begin(), stuck.end(), true) - stuck.begin());
    if (module == stuck.size()) {
        return {};
    }
    std::vector<Reference> walk;
    std::vector<std::optional<std::ptrdiff_t>> left_at(predecessors.size());
    while (!left_at[module]) {
        left_at[module] = std::ssize(walk);
        walk.push_back(
            *std::ranges::find_if(predecessors[module], [&](const auto& r) -> bool { return stuck[r.module]; }));
        module = walk.back().module;
    }
    return {walk.begin() + left_at[module].value_or(0), walk.end()};
}

/// Returns whether there is a cycle.
bool report_cycle(const Topology& topology, const Predecessors& predecessors, std::string_view what,
                  Diagnostics& diagnostics) {
    const auto cycle = find_cycle(predecessors);
    if (cycle.empty()) {
        return false;
    }
    std::string names;
    for (const auto& step : cycle | std::views::reverse) {
        names += topology.modules[step.module].name + " -> ";
    }
    diagnostics.add(cycle.front().place, "{} form a cycle: {}{}", what, names,
                    topology.modules[cycle.back().module].name);
    return true;
}

void wait_for_readers(const std::vector<bool>& live, std::vector<Reference>& predecessors) {
    for (std::size_t reader = 0; reader < live.size(); ++reader) {
        if (live[reader]) {
            predecessors.push_back({reader, {}});
        }
    }
}

/// Drops from each cycle the first reference that has no place. Every cycle must have one. It is one search in depth,
/// which goes on from wherever it has dropped a reference.
void drop_contradictions(Predecessors& predecessors) {
    enum class Mark : std::uint8_t { none, on_path, settled };
    constexpr auto dropped = std::numeric_limits<std::size_t>::max();
    std::vector<Mark> marks(predecessors.size());
    std::vector<std::size_t> passed(predecessors.size());  // References that lead into no cycle.
    const auto next_of = [&](std::size_t module) -> Reference& { return predecessors[module][passed[module]]; };
    std::vector<std::size_t> path;
    for (std::size_t root = 0; root < predecessors.size(); ++root) {
        for (path = {root}; !path.empty();) {
            const std::size_t module = path.back();
            marks[module] = Mark::on_path;
            if (passed[module] == predecessors[module].size()) {
                marks[module] = Mark::settled;
                path.pop_back();
            } else if (const std::size_t next = next_of(module).module; marks[next] == Mark::settled) {
                ++passed[module];
            } else if (marks[next] == Mark::none) {
                path.push_back(next);
            } else {
                const auto owner = std::find_if(std::ranges::find(path, next), path.end(),
                                                [&](std::size_t each) { return !next_of(each).place.origin; });
                next_of(*owner).module = dropped;
                ++passed[*owner];
                std::for_each(owner + 1, path.end(), [&](std::size_t each) { marks[each] = Mark::none; });
                path.erase(owner + 1, path.end());
            }
        }
    }
    for (auto& references : predecessors) {
        std::erase_if(references, [](const Reference& each) { return each.module == dropped; });
    }
}

/// Puts each module that `can_wait` into a later group than any that is `live`.
std::vector<std::vector<std::size_t>> move_behind_readers(std::vector<std::vector<std::size_t>> groups,
                                                          const std::vector<bool>& can_wait,
                                                          const std::vector<bool>& live) {
    std::size_t behind = groups.size();
    while (behind > 0 &&
           std::ranges::none_of(groups[behind - 1], [&](std::size_t each) -> bool { return live[each]; })) {
        --behind;
    }
    groups.emplace_back();
    const auto waits = [&](std::size_t module) -> bool { return can_wait[module]; };
    for (std::size_t index = 0; index < behind; ++index) {
        std::ranges::copy_if(groups[index], std::back_inserter(groups[behind]), waits);
        std::erase_if(groups[index], waits);
    }
    std::erase_if(groups, [](const auto& group) { return group.empty(); });
    return groups;
}

}  // namespace

std::vector<std::size_t> flow_order(const Topology& topology, Diagnostics& diagnostics) {
    Predecessors producers;
    for (const auto& module : topology.modules) {
        producers.emplace_back(module.inputs.begin(), module.inputs.end());
    }
    report_cycle(topology, producers, "the inputs", diagnostics);
    std::vector<std::size_t> order;
    for (const auto& layer : layers(producers)) {
        order.insert(order.end(), layer.begin(), layer.end());
    }
    return order;
}

std::vector<std::vector<std::size_t>> start_order(const Topology& topology, const std::vector<bool>& live,
                                                  Diagnostics& diagnostics) {
    Predecessors before;
    std::ranges::transform(topology.modules, std::back_inserter(before), &ModuleEntry::depends_on);
    if (report_cycle(topology, before, R"(the "depends_on" lists)", diagnostics)) {
        return {};
    }
    // The graph's own edges have no place, which tells them from the user's.
    for (std::size_t consumer = 0; consumer < topology.modules.size(); ++consumer) {
        for (const auto& input : topology.modules[consumer].inputs) {
            before[input.module].push_back({consumer, {}});
        }
    }
    // A source that is in no "depends_on" comes before nothing, so it can simply be moved behind the readers.
    std::vector<bool> can_wait(live.size());
    for (std::size_t module = 0; module < live.size(); ++module) {
        can_wait[module] = !live[module] && topology.modules[module].inputs.empty();
    }
    for (const auto& module : topology.modules) {
        for (const auto& other : module.depends_on) {
            if (can_wait[other.module]) {
                can_wait[other.module] = false;
                wait_for_readers(live, before[other.module]);
            }
        }
    }
    // Where the two disagree, the user wins. No record is missed: every input is attached before any module starts.
    drop_contradictions(before);
    return move_behind_readers(layers(before), can_wait, live);
}

}  // namespace daqling
