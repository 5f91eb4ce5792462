#include "daqling_core/topology/in_line.hpp"

namespace daqling {
namespace {

/// Empty if nothing keeps it from running in line.
std::string obstacle_to_in_line(const ModuleEntry& entry, const std::vector<ModuleEntry>& modules) {
    if (!entry.type->can_run_in_line) {
        return fmt::format("a {} needs a thread of its own", entry.type->name);
    }
    if (entry.inputs.size() != 1) {
        return fmt::format("it needs one input, and has {}. Give each reader its own", entry.inputs.size());
    }
    const InputEntry& input = entry.inputs.front();
    const ModuleEntry& source = modules[input.module];
    if (source.type != nullptr && !source.type->accepts.empty()) {
        return fmt::format(R"(its input must be a reader or an emulator, and "{}" is a {})", source.name,
                           source.type->name);
    }
    if (input.sampling || !input.sources.empty()) {
        return R"(it would be given every packet, so its input can have neither "sampling" nor "sources")";
    }
    if (entry.replica.count > 1) {
        return R"(it would have its reader's workers, and not "replicas")";
    }
    if (!entry.process.empty() && entry.process != source.process_name()) {
        return fmt::format(R"(it would be in the process of "{}". Leave out its "process")", source.name);
    }
    if (!entry.hosts.empty() && entry.hosts != source.hosts) {
        return fmt::format(R"(it would be on the host of "{}". Leave out its "host")", source.name);
    }
    return {};
}

}  // namespace

void join_in_line(std::vector<ModuleEntry>& modules, Diagnostics& diagnostics) {
    for (auto& entry : modules) {
        if (!entry.in_line || entry.faulty) {
            continue;
        }
        if (const std::string obstacle = obstacle_to_in_line(entry, modules); obstacle.empty()) {
            entry.process = modules[entry.inputs.front().module].process_name();
            entry.hosts = modules[entry.inputs.front().module].hosts;
        } else {
            diagnostics.add(entry.place, R"({} cannot be "inline": {})", entry.subject(), obstacle);
            entry.faulty = true;
        }
    }
}

}  // namespace daqling
