#include "daqling_core/control/report.hpp"

#include <fmt/chrono.h>

#include <algorithm>
#include <set>
#include <unordered_map>

#include "daqling_core/platform/installation.hpp"
#include "daqling_core/platform/thread.hpp"

namespace daqling {
namespace {

constexpr std::size_t most_sources_named = 10;

std::string iso_time(std::chrono::system_clock::time_point time) {
    return fmt::format("{:%Y-%m-%dT%H:%M:%S}Z", fmt::gmtime(std::chrono::system_clock::to_time_t(time)));
}

/// The lines of a report, and the verdict that follows from them.
class Findings {
public:
    void add(Effect effect, std::string line) {
        reproducible_ = reproducible_ && effect != Effect::irreproducible && effect != Effect::failure;
        if (effect == Effect::failure) {
            failures_.push_back(std::move(line));
        } else {
            (effect == Effect::loss ? losses_ : remarks_).push_back(std::move(line));
        }
    }

    [[nodiscard]] bool failed() const { return !failures_.empty(); }
    [[nodiscard]] bool reproducible() const { return reproducible_; }
    [[nodiscard]] Value remarks() const { return Value::list_of(remarks_); }

    [[nodiscard]] std::string status() const {
        if (failed()) {
            return "failed";
        }
        return losses_.empty() ? "clean" : "lossy";
    }

    /// Failures first: losses often only follow from them.
    [[nodiscard]] Value problems() const {
        Value list = Value::list_of(failures_);
        for (const auto& line : losses_) {
            list.push(line);
        }
        return list;
    }

private:
    std::vector<std::string> failures_;
    std::vector<std::string> losses_;
    std::vector<std::string> remarks_;
    bool reproducible_ = true;
};

Value account_for_sources(const std::string& name, const ModuleSnapshot& module, Findings& findings) {
    Value sources = Value::object();
    ModuleSnapshot::Source total;
    std::size_t losing = 0;
    for (const auto& [id, source] : module.sources) {
        sources.add(std::to_string(id), Value::object({{"received", source.received},
                                                       {"lost", source.lost},
                                                       {"duplicate", source.duplicate},
                                                       {"reordered", source.reordered},
                                                       {"resyncs", source.resyncs}}));
        if (source.lost > 0 && ++losing <= most_sources_named) {
            findings.add(Effect::loss, fmt::format("{}: source {} lost {} of {} packets before the reader", name, id,
                                                   source.lost, source.received - source.duplicate + source.lost));
        }
        total.received += source.received;
        total.duplicate += source.duplicate;
        total.reordered += source.reordered;
        total.resyncs += source.resyncs;
    }
    if (losing > most_sources_named) {
        findings.add(Effect::loss, fmt::format("{}: {} more sources lost packets", name, losing - most_sources_named));
    }
    for (const auto& [count, what] :
         {std::pair{total.duplicate, "duplicate packets"}, std::pair{total.reordered, "reordered packets"},
          std::pair{total.resyncs, "resyncs"}}) {
        if (count > 0) {
            findings.add(Effect::none, fmt::format("{}: {}: {}", name, what, count));
        }
    }
    // A malformed packet is not received, but a source that makes faults writes it all the same.
    const auto accounted = module.count("records_out") - module.count("malformed_out") + module.count("dropped");
    if (!module.sources.empty() && module.phase == Phase::finished && total.received != accounted) {
        findings.add(Effect::failure,
                     fmt::format("{}: the counts do not balance: it received {} packets, and wrote or dropped {}", name,
                                 total.received, accounted));
    }
    return sources;
}

Value account_for_module(const ModuleSpec& spec, const ModuleSnapshot& module, Findings& findings) {
    for (const auto& note : module.notes) {
        findings.add(note.effect, fmt::format("{}: {}", spec.name, note.text));
    }
    for (const auto& counter : module.counters) {
        if (counter.value > 0 && !counter.meaning.empty()) {
            findings.add(counter.effect, fmt::format("{}: {} {}", spec.name, counter.value, counter.meaning));
        }
    }
    Value entry = Value::object({{"type", spec.type}, {"counters", write_counters(module)}});
    if (spec.inputs.empty()) {
        entry.add("sources", account_for_sources(spec.name, module, findings));
    }
    return entry;
}

/// Each end of a link counts for itself, so that a record that vanished between them shows.
Value account_for_link(const InputSpec& input, const std::string& to, std::uint64_t written, ModuleSnapshot::Link link,
                       Findings& findings) {
    if (link.read + link.skipped != written) {
        if (findings.failed() && link.read + link.skipped < written) {
            findings.add(Effect::loss, fmt::format("{}: never read {} of the {} records from {}", to,
                                                   written - link.read - link.skipped, written, input.from));
            link.skipped = written - link.read;
        } else {
            findings.add(
                Effect::failure,
                fmt::format("{}: the counts do not balance: {} wrote {} records, of which it read {} and skipped {}",
                            to, input.from, written, link.read, link.skipped));
        }
    } else if (!input.cursor && link.skipped > 0) {
        findings.add(Effect::irreproducible,
                     fmt::format("{}: sampled {} of the {} records from {}", to, link.read, written, input.from));
    }
    return Value::object(
        {{"from", input.from}, {"to", to}, {"written", written}, {"read", link.read}, {"skipped", link.skipped}});
}

/// From the folders themselves, so that the files of a module that died are listed too.
Value list_files(const Plan& plan, const std::filesystem::path& run_folder, std::span<const ModuleSnapshot> modules) {
    std::error_code ignored;
    std::set<std::filesystem::path> paths;
    const auto look_in = [&](const std::filesystem::path& folder, const std::string& prefix) {
        for (const auto& entry : std::filesystem::directory_iterator{folder, ignored}) {
            if (entry.is_regular_file(ignored) && entry.path().filename().native().starts_with(prefix)) {
                paths.insert(entry.path());
            }
        }
    };
    look_in(run_folder, "");
    paths.erase(run_folder / "topology.json");
    for (std::size_t index = 0; index < modules.size(); ++index) {
        for (const auto& folder : modules[index].folders) {
            look_in(folder, plan.modules[index].spec.name + ".");  // Another system may use that folder too.
        }
    }
    Value files = Value::list();
    for (const auto& path : paths) {
        files.push(Value::object({{"path", (path.parent_path() == run_folder ? path.filename() : path).string()},
                                  {"host", host_name()},
                                  {"bytes", std::uint64_t{std::filesystem::file_size(path, ignored)}}}));
    }
    return files;
}

}  // namespace

bool has_failed(const ModuleSnapshot& module) {
    return module.phase == Phase::failed ||
           std::ranges::count(module.notes, Effect::failure, &ModuleSnapshot::Note::effect) > 0;
}

Value write_counters(const ModuleSnapshot& module) {
    Value counters = Value::object();
    for (const auto* standard : {"records_in", "bytes_in", "records_out", "bytes_out"}) {
        counters.add(standard, 0);
    }
    counters.add("cpu_seconds", to_seconds(module.cpu_time));
    for (const auto& counter : module.counters) {
        counters.set(counter.name, counter.value);
    }
    return counters;
}

Value write_alarms(const Plan& plan, std::span<const ModuleSnapshot> modules) {
    Value list = Value::list();
    for (std::size_t index = 0; index < modules.size(); ++index) {
        for (const auto& alarm : modules[index].alarms) {
            list.push(Value::object({{"module", plan.modules[index].spec.name},
                                     {"name", alarm.name},
                                     {"text", alarm.text},
                                     {"active", alarm.active},
                                     {"times", alarm.times},
                                     {"raised", iso_time(alarm.first_raised)},
                                     {"cleared", alarm.active ? Value{} : iso_time(alarm.last_change)}}));
        }
    }
    return list;
}

Value make_report(const Plan& plan, const RunRecord& run, std::span<const ModuleSnapshot> modules) {
    Findings findings;
    for (const auto& failure : run.failures) {
        findings.add(Effect::failure, failure);
    }
    Value entries = Value::object();
    std::unordered_map<std::string, std::uint64_t> written;
    for (std::size_t index = 0; index < modules.size(); ++index) {
        const ModuleSpec& spec = plan.modules[index].spec;
        entries.add(spec.name, account_for_module(spec, modules[index], findings));
        written[spec.name] = modules[index].count("records_out");
    }
    Value links = Value::list();
    for (std::size_t index = 0; index < modules.size(); ++index) {
        const ModuleSpec& spec = plan.modules[index].spec;
        for (std::size_t input = 0; input < spec.inputs.size(); ++input) {
            links.push(account_for_link(spec.inputs[input], spec.name, written.at(spec.inputs[input].from),
                                        modules[index].inputs.at(input), findings));
        }
    }
    return Value::object({{"run", run.info.number},
                          {"name", plan.name},
                          {"status", findings.status()},
                          {"started", iso_time(run.started)},
                          {"stopped", iso_time(run.stopped)},
                          {"seconds", to_seconds(run.stopped - run.started)},
                          {"ended_because", run.ended_because},
                          {"reproducible", findings.reproducible()},
                          {"version", std::string{version()}},
                          {"problems", findings.problems()},
                          {"remarks", findings.remarks()},
                          {"alarms", write_alarms(plan, modules)},
                          {"modules", std::move(entries)},
                          {"links", std::move(links)},
                          {"files", list_files(plan, run.info.folder, modules)}});
}

}  // namespace daqling
