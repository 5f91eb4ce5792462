#include "daqling_core/control/abandoned_run.hpp"

#include <unistd.h>

#include "daqling_core/config/json.hpp"
#include "daqling_core/config/text_file.hpp"
#include "daqling_core/control/report.hpp"
#include "daqling_core/platform/file.hpp"

namespace daqling {
namespace {

constexpr std::string_view run_note_name = "run.json";

Plan read_noted_plan(const Value& note) {
    Plan plan{.name = note.at("name").as_text()};
    for (const auto& process : note.at("processes").as_list()) {
        plan.processes.push_back(process.as_text());
    }
    for (const auto& module : note.at("modules").as_list()) {
        plan.modules.push_back({.spec = ModuleSpec::read(module.at("spec")),
                                .process = module.at("process").as_integer<std::size_t>(),
                                .replica_of = module.at("replica_of").as_text()});
    }
    return plan;
}

}  // namespace

void note_run(const std::filesystem::path& workspace, const Plan& plan, const RunInfo& run) {
    Value modules = Value::list();
    for (const auto& module : plan.modules) {
        modules.push(Value::object(
            {{"spec", module.spec.write()}, {"process", module.process}, {"replica_of", module.replica_of}}));
    }
    const Value note = Value::object({{"name", plan.name},
                                      {"run", run.number},
                                      {"folder", run.folder.string()},
                                      {"started", to_seconds(std::chrono::system_clock::now().time_since_epoch())},
                                      {"controller", ::getpid()},
                                      {"processes", Value::list_of(plan.processes)},
                                      {"modules", std::move(modules)}});
    try {
        replace_file(workspace / run_note_name, note.dump());
    } catch (const Error&) {
        return;  // The rings have their pages, so a full /dev/shm is no reason to take no data.
    }
}

void forget_run(const std::filesystem::path& workspace) {
    std::error_code ignored;
    std::filesystem::remove(workspace / run_note_name, ignored);
}

void report_abandoned_run(const std::filesystem::path& workspace) {
    if (!exists(workspace / run_note_name)) {
        return;
    }
    const Value note = parse_json(read_text_file(workspace / run_note_name));
    const Plan plan = read_noted_plan(note);
    const RunRecord run{
        .info = {.number = note.at("run").as_integer<std::uint64_t>(), .folder = note.at("folder").as_text()},
        .started = std::chrono::system_clock::time_point{from_seconds(note.at("started").as_number())},
        .stopped = std::chrono::system_clock::now(),
        .ended_by = EndedBy::failure,
        .ended_because = "its controller died",
        .failures = {fmt::format("the controller (pid {}) died during the run", note.at("controller").dump())}};
    if (exists(run.info.folder / "report.json")) {
        return;
    }
    std::vector<ModuleSnapshot> modules;
    for (const auto& module : plan.modules) {
        auto& snapshot =
            modules.emplace_back(Status::open(workspace / (module.spec.name + ".status"), module.spec)->snapshot());
        if (is_active(snapshot.phase)) {
            snapshot.phase = Phase::failed;
        }
    }
    replace_file(run.info.folder / "report.json", make_report(plan, run, modules).dump(true) + '\n');
}

}  // namespace daqling
