#include "daqling_core/control/abandoned_run.hpp"

#include <unistd.h>

#include <algorithm>

#include "daqling_core/config/json.hpp"
#include "daqling_core/config/text_file.hpp"
#include "daqling_core/control/run_folder.hpp"
#include "daqling_core/control/wall_clock.hpp"
#include "daqling_core/interface.hpp"
#include "daqling_core/platform/thread.hpp"
#include "daqling_core/topology/host_plan.hpp"

namespace daqling {
namespace {

constexpr std::string_view run_note_name = "run.json";
constexpr const char* death_of_controller = "its controller died";

std::string failure_of_controller(int pid) { return fmt::format("the controller (pid {}) died during the run", pid); }

void leave_note(const std::filesystem::path& workspace, Value note) {
    note.add("interface", DAQLING_INTERFACE);
    try {
        replace_file(workspace / run_note_name, note.dump());
    } catch (const Error&) {
        return;  // The rings have their pages, so a full /dev/shm is no reason to take no data.
    }
}

/// The report may be written days after the run.
std::chrono::system_clock::time_point last_sign_of(const RunRecord& run) {
    auto latest = run.started;
    std::error_code error;
    const auto look_at = [&](const std::filesystem::path& path) {
        if (const auto time = last_write_time(path, error); !error) {
            latest = std::max(latest, std::chrono::file_clock::to_sys(time));
        }
    };
    for (const auto& file : run.files.as_list()) {
        look_at(run.info.folder / file.at("path").as_text());
    }
    for (const auto& entry : std::filesystem::directory_iterator{run.info.folder / "logs", error}) {
        look_at(entry.path());
    }
    return latest;
}

ModuleSnapshot read_what_is_left(const std::filesystem::path& workspace, const ModuleSpec& spec, RunRecord& run) {
    try {
        ModuleSnapshot left = Status::open(workspace / (spec.name + ".status"), spec)->snapshot();
        // One that was not yet prepared for this run still has the counts of the last.
        if (std::ranges::count(left.folders, run.info.folder) > 0) {
            left.phase = is_active(left.phase) ? Phase::failed : left.phase;
            return left;
        }
    } catch (const Error& error) {
        run.failures.push_back(fmt::format("{}: its counts are lost: {}", spec.name, error.what()));
    }
    return snapshot_before_a_run(spec, Phase::failed);
}

Value report_from_status_blocks(const std::filesystem::path& workspace, const Value& note) {
    const Plan plan = read_host_plan(note.at("plan"));
    const std::string& host = note.at("host").as_text();
    RunRecord run{.info = {.number = note.at("run").as_integer<std::uint64_t>(), .folder = note.at("folder").as_text()},
                  .started = std::chrono::system_clock::time_point{from_seconds(note.at("started").as_number())},
                  .ended_by = EndedBy::failure,
                  .ended_because = host.empty() ? death_of_controller : "the host lost its controller",
                  .failures = {host.empty() ? failure_of_controller(note.at("controller").as_integer<int>())
                                            : fmt::format(R"(host "{}" lost its controller during the run)", host)}};
    std::vector<ModuleSnapshot> modules;
    modules.reserve(plan.modules.size());
    for (const auto& module : plan.modules) {
        modules.push_back(read_what_is_left(workspace, module.spec, run));
    }
    run.files = list_files(plan, run.info.folder, modules, host.empty() ? host_name() : host);
    run.stopped = last_sign_of(run);
    return make_report(plan, run, modules);
}

/// Its writer may have died over one.
void remove_drafts(const std::filesystem::path& report) {
    std::error_code ignored;
    for (const auto& entry : std::filesystem::directory_iterator{report.parent_path(), ignored}) {
        const std::string name = entry.path().filename();
        if (name.starts_with(report.filename().native() + '.') && name.ends_with(".tmp")) {
            std::filesystem::remove(entry.path(), ignored);
        }
    }
}

void try_to_report(const std::filesystem::path& workspace) {
    try {
        report_abandoned_run(workspace);
    } catch (const std::exception&) {
        return;  // The run list shows a run without a report as failed. Nothing of it may hold up the next.
    }
}

}  // namespace

void note_run(const std::filesystem::path& workspace, const Plan& plan, const RunInfo& run, const std::string& host) {
    leave_note(workspace, Value::object({{"run", run.number},
                                         {"folder", run.folder.string()},
                                         {"started", wall_seconds()},
                                         {"controller", ::getpid()},
                                         {"host", host},
                                         {"plan", write_host_plan(plan, whole_share(plan))}}));
}

void note_last_counts(const std::filesystem::path& workspace, const Plan& plan, RunRecord run,
                      std::span<const ModuleSnapshot> modules) {
    run.stopped = std::chrono::system_clock::now();
    run.ended_by = EndedBy::failure;
    run.ended_because = death_of_controller;
    run.failures.insert(run.failures.begin(),
                        failure_of_controller(::getpid()) +
                            ". These counts are the last that it heard. Each host has its own in report.HOST.json");
    for (auto& [name, host] : run.hosts.as_object()) {
        host.set("state", "lost");
        host.set("lost_because", death_of_controller);
    }
    // Counts that were read at different moments of a run cannot be held against each other.
    Value report = make_report(plan, run, modules);
    report.set("links", Value::list());
    report.set("problems", assess_run(plan, run, modules).at("problems"));
    Value note = Value::object({{"folder", run.info.folder.string()}, {"host", ""}});
    note.add("report", std::move(report));
    leave_note(workspace, std::move(note));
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
    const std::string& host = note.at("host").as_text();
    const auto path = std::filesystem::path{note.at("folder").as_text()} /
                      (host.empty() ? "report.json" : fmt::format("report.{}.json", host));
    // Another version's status blocks may have another layout.
    if (!exists(path) && note.at("interface").is(DAQLING_INTERFACE)) {
        remove_drafts(path);
        const Value* noted = note.find("report");
        write_report(path, noted != nullptr ? *noted : report_from_status_blocks(workspace, note));
    }
}

void clear_up_workspace(const std::filesystem::path& workspace) { Workspace::remove_if_dead(workspace, try_to_report); }

Workspace create_workspace(const std::filesystem::path& parent) { return Workspace::create(parent, try_to_report); }

}  // namespace daqling
