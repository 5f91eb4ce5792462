#include "daqling_core/control/abandoned_run.hpp"

#include <unistd.h>

#include "daqling_core/config/json.hpp"
#include "daqling_core/config/text_file.hpp"
#include "daqling_core/control/report.hpp"
#include "daqling_core/control/run_folder.hpp"
#include "daqling_core/platform/thread.hpp"
#include "daqling_core/topology/host_plan.hpp"

namespace daqling {
namespace {

constexpr std::string_view run_note_name = "run.json";

}  // namespace

void note_run(const std::filesystem::path& workspace, const Plan& plan, const RunInfo& run, const std::string& host) {
    const Value note = Value::object({{"run", run.number},
                                      {"folder", run.folder.string()},
                                      {"started", to_seconds(std::chrono::system_clock::now().time_since_epoch())},
                                      {"controller", ::getpid()},
                                      {"host", host},
                                      {"plan", write_host_plan(plan, whole_share(plan))}});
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
    const Plan plan = read_host_plan(note.at("plan"));
    const std::string& host = note.at("host").as_text();
    RunRecord run{.info = {.number = note.at("run").as_integer<std::uint64_t>(), .folder = note.at("folder").as_text()},
                  .started = std::chrono::system_clock::time_point{from_seconds(note.at("started").as_number())},
                  .stopped = std::chrono::system_clock::now(),
                  .ended_by = EndedBy::failure,
                  .ended_because = host.empty() ? "its controller died" : "the host lost its controller",
                  .failures = {host.empty() ? fmt::format("the controller (pid {}) died during the run",
                                                          note.at("controller").dump())
                                            : fmt::format(R"(host "{}" lost its controller during the run)", host)}};
    const auto path = run.info.folder / (host.empty() ? "report.json" : fmt::format("report.{}.json", host));
    if (exists(path)) {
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
    run.files = list_files(plan, run.info.folder, modules, host.empty() ? host_name() : host);
    replace_file(path, make_report(plan, run, modules).dump(true) + '\n');
}

}  // namespace daqling
