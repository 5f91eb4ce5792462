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

    /// For the failure of a module that the run goes on without. One that only samples takes no data with it.
    void add_borne_failure(const ModuleSpec& spec, std::string line) {
        const auto is_lossless = [](const InputSpec& input) { return input.cursor.has_value(); };
        const bool loses = spec.inputs.empty() || std::ranges::any_of(spec.inputs, is_lossless);
        add(loses ? Effect::loss : Effect::none, std::move(line));
        reproducible_ = false;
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

Value account_for_module(const PlannedModule& planned, const ModuleSnapshot& module, const RunRecord& run,
                         Findings& findings) {
    const ModuleSpec& spec = planned.spec;
    if (const auto death = run.borne_deaths.find(planned.process); death != run.borne_deaths.end()) {
        findings.add_borne_failure(spec, fmt::format("{}: {}, and the run went on", spec.name, death->second));
    }
    for (const auto& note : module.notes) {
        if (note.effect == Effect::failure && planned.is_expendable) {
            findings.add_borne_failure(spec, fmt::format("{}: failed, and the run went on: {}", spec.name, note.text));
        } else {
            findings.add(note.effect, fmt::format("{}: {}", spec.name, note.text));
        }
    }
    for (const auto& counter : module.counters) {
        if (counter.value > 0 && !counter.meaning.empty()) {
            findings.add(counter.effect, fmt::format("{}: {} {}", spec.name, counter.value, counter.meaning));
        }
    }
    Value entry = Value::object({{"type", spec.type}, {"counters", write_counters(module)}});
    if (!planned.replica_of.empty()) {
        entry.add("replica_of", planned.replica_of);
    }
    if (spec.inputs.empty()) {
        entry.add("sources", account_for_sources(spec.name, module, findings));
    }
    return entry;
}

/// Each end of a link counts for itself, so that a record that vanished between them shows.
Value account_for_link(const InputSpec& input, const ModuleSnapshot& producer, const std::string& to,
                       const ModuleSnapshot& consumer, ModuleSnapshot::Link link, Findings& findings) {
    std::uint64_t written = producer.count("records_out");
    if (producer.phase == Phase::failed) {
        written = std::max(written, link.read + link.skipped);  // It may have died before it counted its last batch.
    }
    const bool is_excused = findings.failed() || has_failed(producer) || has_failed(consumer);
    if (is_excused && link.read + link.skipped < written) {
        if (input.cursor) {
            findings.add(Effect::loss, fmt::format("{}: never read {} of the {} records from {}", to,
                                                   written - link.read - link.skipped, written, input.from));
        }
        link.skipped = written - link.read;
    }
    if (link.read + link.skipped != written) {
        findings.add(
            Effect::failure,
            fmt::format("{}: the counts do not balance: {} wrote {} records, of which it read {} and skipped {}", to,
                        input.from, written, link.read, link.skipped));
    } else if (!input.cursor && link.skipped > 0) {
        findings.add(Effect::irreproducible,
                     fmt::format("{}: sampled {} of the {} records from {}", to, link.read, written, input.from));
    }
    return Value::object(
        {{"from", input.from}, {"to", to}, {"written", written}, {"read", link.read}, {"skipped", link.skipped}});
}

/// What each replica skips, another must have read.
void account_for_shares(const Plan& plan, std::span<const ModuleSnapshot> modules,
                        const std::unordered_map<std::string, const ModuleSnapshot*>& by_name, Findings& findings) {
    struct Sum {
        std::uint64_t read = 0;
        bool is_excused = false;
    };
    std::map<std::pair<std::string, std::string>, Sum> sums;
    for (std::size_t index = 0; index < modules.size(); ++index) {
        const PlannedModule& module = plan.modules[index];
        for (std::size_t link = 0; link < module.spec.inputs.size(); ++link) {
            const InputSpec& input = module.spec.inputs[link];
            if (input.share.rule != Share::Rule::all && input.cursor && input.sources.empty()) {
                Sum& sum = sums[{module.replica_of, input.from}];
                sum.read += modules[index].inputs.at(link).read;
                sum.is_excused = sum.is_excused || findings.failed() || has_failed(modules[index]);
            }
        }
    }
    for (const auto& [names, sum] : sums) {
        const auto& [farm, from] = names;
        const ModuleSnapshot& producer = *by_name.at(from);
        if (!sum.is_excused && !has_failed(producer) && sum.read != producer.count("records_out")) {
            findings.add(
                Effect::failure,
                fmt::format("{}: the counts do not balance: {} wrote {} records, and the replicas together read {}",
                            farm, from, producer.count("records_out"), sum.read));
        }
    }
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
    paths.erase(run_folder / "notes.jsonl");  // It grows after the run.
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
    std::unordered_map<std::string, const ModuleSnapshot*> by_name;
    for (std::size_t index = 0; index < modules.size(); ++index) {
        const ModuleSpec& spec = plan.modules[index].spec;
        entries.add(spec.name, account_for_module(plan.modules[index], modules[index], run, findings));
        by_name[spec.name] = &modules[index];
    }
    Value links = Value::list();
    for (std::size_t index = 0; index < modules.size(); ++index) {
        const ModuleSpec& spec = plan.modules[index].spec;
        for (std::size_t input = 0; input < spec.inputs.size(); ++input) {
            links.push(account_for_link(spec.inputs[input], *by_name.at(spec.inputs[input].from), spec.name,
                                        modules[index], modules[index].inputs.at(input), findings));
        }
    }
    account_for_shares(plan, modules, by_name, findings);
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
