#include "daqling_core/topology/order.hpp"

#include <algorithm>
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
    for (std::size_t reader = 0; reader < live.size(); ++reader) {
        for (std::size_t source = 0; live[reader] && source < live.size(); ++source) {
            if (!live[source] && topology.modules[source].inputs.empty()) {
                before[source].push_back({reader, {}});
            }
        }
    }
    // Where the two disagree, the user wins. No record is missed: every input is attached before any module starts.
    for (auto cycle = find_cycle(before); !cycle.empty(); cycle = find_cycle(before)) {
        const auto edge = std::ranges::find_if(cycle, [](const Reference& r) { return r.place.origin == nullptr; });
        const std::size_t owner = (edge == cycle.begin() ? cycle.back() : *std::prev(edge)).module;
        std::erase_if(before[owner], [&](const Reference& r) { return r.module == edge->module && !r.place.origin; });
    }
    return layers(before);
}

}  // namespace daqling
