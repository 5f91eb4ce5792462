#include "daqling_core/topology/placement.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <set>
#include <unordered_map>

#include "daqling_core/platform/card.hpp"

namespace daqling {
namespace {

using NumaNode = std::optional<std::uint32_t>;

bool has_any_of(const Core& core, const std::vector<std::uint32_t>& cpus) {
    return std::ranges::find_first_of(core.cpus, cpus) != core.cpus.end();
}

/// The cores that have not been given away.
class FreeCores {
public:
    explicit FreeCores(const Machine& machine) {
        for (const auto& core : machine.cores) {
            if (core.usable_cpu) {
                cores_.push_back({core, *core.usable_cpu});
            }
        }
    }

    [[nodiscard]] std::size_t count() const { return cores_.size(); }
    [[nodiscard]] std::size_t count_on(std::uint32_t node) const {
        return static_cast<std::size_t>(std::ranges::count(cores_, node, &Entry::numa_node));
    }
    [[nodiscard]] std::uint32_t first_node() const { return cores_.empty() ? 0 : cores_.front().numa_node; }

    void remove(const std::vector<std::uint32_t>& cpus) {
        std::erase_if(cores_, [&](const Core& core) { return has_any_of(core, cpus); });
    }

    /// One hyperthread of the first core on `node`, or else on the next node that has one. There must be one.
    std::uint32_t take(std::uint32_t node) {
        // The difference wraps, which puts the nodes before this one last.
        const auto nearest =
            std::ranges::min_element(cores_, {}, [&](const Core& core) { return core.numa_node - node; });
        const std::uint32_t cpu = nearest->cpu;
        cores_.erase(nearest);
        return cpu;
    }

private:
    struct Entry : Core {
        std::uint32_t cpu;
    };

    std::vector<Entry> cores_;
};

class Placer {
public:
    Placer(Plan& plan, const Machine& machine, const std::filesystem::path& sysfs)
        : plan_{plan}, machine_{machine}, free_{machine} {
        for (auto& module : plan.modules) {
            const NumaNode card = numa_node_of_card(module.spec.card, sysfs);
            seats_.push_back({module.spec, module.auto_cpus, card, card ? card : node_of(module.spec.cpus)});
            free_.remove(module.spec.cpus);
        }
    }

    void place() {
        inherit_homes();
        if (std::ranges::any_of(seats_, &Seat::waiting)) {
            reserve_for_interrupts();
            // A reader that falls behind loses data. Any other module only holds its producer back.
            serve([](const ModuleSpec& spec) { return spec.listens; });
            serve([](const ModuleSpec& spec) { return !spec.card.empty(); });
            serve([](const ModuleSpec& /*spec*/) { return true; });
            remark_on_unpinned();
        }
        for (const auto& seat : seats_) {
            const NumaNode of_cores = node_of(seat.spec.cpus);
            seat.spec.numa_node = !seat.card && of_cores ? of_cores : seat.home;
            remark_on_distance(seat);
        }
    }

private:
    struct Seat {
        ModuleSpec& spec;
        bool waiting;  ///< For cores.
        NumaNode card;
        NumaNode home;  ///< Where it had best run.
    };

    /// Empty unless they are all on one.
    [[nodiscard]] NumaNode node_of(const std::vector<std::uint32_t>& cpus) const {
        std::set<std::uint32_t> nodes;
        for (const auto& core : machine_.cores) {
            if (has_any_of(core, cpus)) {
                nodes.insert(core.numa_node);
            }
        }
        return nodes.size() == 1 ? NumaNode{*nodes.begin()} : std::nullopt;
    }

    /// Downstream from a reader, and then upstream from a sender.
    void inherit_homes() {
        std::unordered_map<std::string, NumaNode*> homes;
        for (auto& seat : seats_) {
            homes[seat.spec.name] = &seat.home;
            for (const auto& input : seat.spec.inputs) {
                seat.home = seat.home ? seat.home : *homes.at(input.from);
            }
        }
        for (const auto& seat : seats_ | std::views::reverse) {
            for (const auto& input : seat.spec.inputs) {
                NumaNode& home = *homes.at(input.from);
                home = home ? home : seat.home;
            }
        }
    }

    void reserve_for_interrupts() {
        std::set<std::uint32_t> nodes;
        for (const auto& seat : seats_) {
            if (seat.card) {
                nodes.insert(*seat.card);
            }
        }
        if (nodes.empty()) {
            nodes.insert(free_.first_node());
        }
        for (const auto node : nodes) {
            if (free_.count_on(node) > 0) {
                plan_.interrupt_cpus.push_back(free_.take(node));
            }
        }
    }

    /// First those that fit on their own node, so that none is driven out by another node's overflow. Once a module
    /// goes without, so do all of lower rank: the cores that are left are its to run on.
    void serve(bool (*has_rank)(const ModuleSpec&)) {
        if (exhausted_) {
            return;
        }
        const std::uint32_t anywhere = free_.first_node();
        for (const bool at_home : {true, false}) {
            for (auto& seat : seats_) {
                const std::uint32_t node = seat.home.value_or(anywhere);
                if (seat.waiting && has_rank(seat.spec) &&
                    seat.spec.workers <= (at_home ? free_.count_on(node) : free_.count())) {
                    seat.spec.cpus.resize(seat.spec.workers);
                    std::ranges::generate(seat.spec.cpus, [&] { return free_.take(node); });
                    seat.waiting = false;
                    seat.home = seat.home ? seat.home : node_of(seat.spec.cpus);
                }
            }
        }
        inherit_homes();
        exhausted_ = std::ranges::any_of(seats_, [&](const Seat& seat) { return seat.waiting && has_rank(seat.spec); });
    }

    void remark_on_unpinned() {
        std::vector<std::string> names;
        std::size_t threads = 0;
        for (const auto& seat : seats_ | std::views::filter(&Seat::waiting)) {
            names.push_back(seat.spec.name);
            threads += seat.spec.workers;
        }
        if (!names.empty()) {
            plan_.remarks.push_back(fmt::format(
                R"({}: not pinned, as "cpus": "auto" needs {} more of this host's physical cores than are free. )"
                "Keep it for the busiest modules, or use fewer workers.",
                fmt::join(names, ", "), threads - free_.count()));
        }
    }

    void remark_on_distance(const Seat& seat) {
        const auto is_afar = [&](const Core& core) {
            return has_any_of(core, seat.spec.cpus) && core.numa_node != seat.home;
        };
        if (seat.home && std::ranges::any_of(machine_.cores, is_afar)) {
            plan_.remarks.push_back(fmt::format(
                "{}: its {} on NUMA node {}, but not all its cores ({}) are. Data cross between nodes, which is "
                "slower.",
                seat.spec.name, seat.card ? "card is" : "neighbours are", *seat.home, fmt::join(seat.spec.cpus, ", ")));
        }
    }

    Plan& plan_;
    const Machine& machine_;
    FreeCores free_;
    std::vector<Seat> seats_;
    bool exhausted_ = false;
};

}  // namespace

void place_modules(Plan& plan, const Machine& machine, const std::filesystem::path& sysfs) {
    Placer{plan, machine, sysfs}.place();
}

void place_modules(Plan& plan) {
    const bool pins = std::ranges::any_of(
        plan.modules, [](const PlannedModule& module) { return module.auto_cpus || !module.spec.cpus.empty(); });
    place_modules(plan, pins ? Machine::detect() : Machine{}, "/sys");
}

}  // namespace daqling
