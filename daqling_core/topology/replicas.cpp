#include "daqling_core/topology/replicas.hpp"

namespace daqling {
namespace {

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

}  // namespace

Topology spell_out_replicas(const Topology& topology, Diagnostics& diagnostics) {
    std::vector<std::size_t> firsts{0};
    for (const auto& entry : topology.modules) {
        firsts.push_back(firsts.back() + entry.replica.count);
        if (firsts.back() > max_modules) {
            diagnostics.add(entry.place, "{} makes more than {} modules, counting replicas", entry.subject(),
                            max_modules);
            diagnostics.throw_if_any();
        }
    }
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
