#include "daqling_core/topology/replicas.hpp"

namespace daqling {
namespace {

constexpr std::size_t max_links = 250'000;

/// Neighbouring cores stay together. With fewer cores than replicas, they are given out in turn.
std::vector<std::uint32_t> deal_cpus(const std::vector<std::uint32_t>& cpus, Replica replica) {
    const std::ptrdiff_t size = std::ssize(cpus);
    if (size < replica.count) {
        return cpus.empty() ? cpus : std::vector{cpus[replica.index % cpus.size()]};
    }
    return {cpus.begin() + size * replica.index / replica.count,
            cpus.begin() + size * (replica.index + 1) / replica.count};
}

/// The replicas of module m have the indices from `firsts[m]` up to `firsts[m + 1]`.
template <typename Mention>
std::vector<Mention> mention_replicas(const std::vector<Mention>& mentions, const std::vector<std::size_t>& firsts) {
    std::vector<Mention> all;
    for (const auto& mention : mentions) {
        for (std::size_t index = firsts[mention.module]; index < firsts[mention.module + 1]; ++index) {
            all.emplace_back(mention).module = index;
        }
    }
    return all;
}

/// Comes before anything is copied.
void check_links(const Topology& topology, Budget& budget, Diagnostics& diagnostics) {
    std::size_t links = 0;
    for (const auto& entry : topology.modules) {
        const auto pairs_with = [&](const Reference& other) {
            return std::size_t{entry.replica.count} * topology.modules[other.module].replica.count;
        };
        for (const auto& input : entry.inputs) {
            links += pairs_with(input);
            budget.spend(pairs_with(input) * input.sources.size() * sizeof(SourceId), entry);
        }
        for (const auto& other : entry.depends_on) {
            links += pairs_with(other);
        }
        if (links > max_links) {
            diagnostics.add(entry.place,
                            R"({} makes more than {} "inputs" and "depends_on", counting replicas at both ends)",
                            entry.subject(), max_links);
            diagnostics.throw_if_any();
        }
    }
}

}  // namespace

Topology spell_out_replicas(const Topology& topology, Budget& budget, Diagnostics& diagnostics) {
    std::vector<std::size_t> firsts{0};
    for (const auto& entry : topology.modules) {
        firsts.push_back(firsts.back() + entry.replica.count);
        if (firsts.back() > max_modules) {
            diagnostics.add(entry.place, "{} makes more than {} modules, counting replicas", entry.subject(),
                            max_modules);
            diagnostics.throw_if_any();
        }
    }
    check_links(topology, budget, diagnostics);
    Topology result{.name = topology.name, .description = topology.description, .hosts = topology.hosts};
    for (const auto& entry : topology.modules) {
        for (std::uint32_t index = 0; index < entry.replica.count; ++index) {
            ModuleEntry& copy = result.modules.emplace_back(entry);
            copy.inputs = mention_replicas(entry.inputs, firsts);
            copy.depends_on = mention_replicas(entry.depends_on, firsts);
            if (entry.replica.count > 1) {
                copy.name = fmt::format("{}-{}", entry.name, index);
                copy.replica_of = entry.name;
                copy.replica.index = index;
                copy.cpus = deal_cpus(entry.cpus, copy.replica);
            }
        }
    }
    return result;
}

}  // namespace daqling
