#include "daqling_core/topology/host_plan.hpp"

#include <algorithm>
#include <numeric>

#include "daqling_core/module/setting_types.hpp"

namespace daqling {

std::vector<HostShare> shares_of_hosts(const Plan& plan) {
    std::vector<HostShare> shares(plan.hosts.size());
    std::vector<std::size_t> host_of_process(plan.processes.size());
    for (std::size_t index = 0; index < plan.modules.size(); ++index) {
        const PlannedModule& module = plan.modules[index];
        shares[module.host].modules.push_back(index);
        host_of_process[module.process] = module.host;
    }
    for (std::size_t process = 0; process < host_of_process.size(); ++process) {
        shares[host_of_process[process]].processes.push_back(process);
    }
    return shares;
}

HostShare whole_share(const Plan& plan) {
    HostShare share{std::vector<std::size_t>(plan.modules.size()), std::vector<std::size_t>(plan.processes.size())};
    std::iota(share.modules.begin(), share.modules.end(), 0);
    std::iota(share.processes.begin(), share.processes.end(), 0);
    return share;
}

Value write_host_plan(const Plan& plan, const HostShare& share) {
    Value processes = Value::list();
    for (const auto process : share.processes) {
        processes.push(plan.processes[process]);
    }
    Value modules = Value::list();
    for (const auto index : share.modules) {
        const PlannedModule& module = plan.modules[index];
        ModuleSpec spec = module.spec;
        for (auto& input : spec.inputs) {
            input.from = input.writer();
        }
        if (module.auto_cpus) {
            spec.cpus.clear();
        }
        const auto process = std::ranges::lower_bound(share.processes, module.process) - share.processes.begin();
        modules.push(Value::object({{"spec", spec.write()},
                                    {"process", std::int64_t{process}},
                                    {"ring_advice", module.ring_advice},
                                    {"auto_cpus", module.auto_cpus},
                                    {"replica_of", module.replica_of},
                                    {"on_failure", static_cast<int>(module.on_failure)}}));
    }
    return Value::object({{"name", plan.name}, {"processes", std::move(processes)}, {"modules", std::move(modules)}});
}

Plan read_host_plan(const Value& value) {
    Plan plan{.name = value.at("name").as_text(),
              .processes = SettingType<std::vector<std::string>>::read(value.at("processes"))};
    for (const auto& module : value.at("modules").as_list()) {
        plan.modules.push_back({.spec = ModuleSpec::read(module.at("spec")),
                                .process = module.at("process").as_integer<std::size_t>(0, plan.processes.size() - 1),
                                .ring_advice = module.at("ring_advice").as_text(),
                                .auto_cpus = module.at("auto_cpus").as_bool(),
                                .replica_of = module.at("replica_of").as_text(),
                                .on_failure = static_cast<OnFailure>(
                                    module.at("on_failure").as_integer(0UL, on_failure_names.size() - 1))});
    }
    return plan;
}

Value write_placement(const Plan& host_plan) {
    Value modules = Value::list();
    for (const auto& module : host_plan.modules) {
        modules.push(
            Value::object({{"cpus", Value::list_of(module.spec.cpus)},
                           {"numa_node", SettingType<std::optional<std::uint32_t>>::write(module.spec.numa_node)}}));
    }
    return Value::object({{"modules", std::move(modules)}, {"remarks", Value::list_of(host_plan.remarks)}});
}

void adopt_placement(const Value& placement, const HostShare& share, Plan& plan) {
    for (std::size_t index = 0; index < share.modules.size(); ++index) {
        const Value& place = placement.at("modules").as_list().at(index);
        ModuleSpec& spec = plan.modules[share.modules[index]].spec;
        spec.cpus = SettingType<std::vector<std::uint32_t>>::read(place.at("cpus"));
        spec.numa_node = SettingType<std::optional<std::uint32_t>>::read(place.at("numa_node"));
    }
    for (const auto& remark : placement.at("remarks").as_list()) {
        plan.remarks.push_back(remark.as_text());
    }
}

}  // namespace daqling
