#include "daqling_core/control/report.hpp"

#include <fmt/chrono.h>

#include <algorithm>
#include <array>
#include <ranges>
#include <set>
#include <unordered_map>

#include "daqling_core/control/run_folder.hpp"
#include "daqling_core/platform/installation.hpp"
#include "daqling_core/platform/thread.hpp"

namespace daqling {
namespace {

constexpr std::size_t most_sources_named = 10;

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
        const bool loses = spec.is_source() || std::ranges::any_of(spec.inputs, is_lossless);
        add(loses ? Effect::loss : Effect::none, std::move(line));
        reproducible_ = false;
    }

    void add_restart(std::string line) {
        add(Effect::loss, std::move(line));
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

void account_for_sources(const std::string& name, const ModuleSnapshot& module, Findings& findings) {
    ModuleSnapshot::Source total;
    std::size_t losing = 0;
    for (const auto& [id, source] : module.sources) {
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
    if (module.sources.empty() || module.phase != Phase::finished) {
        return;
    }
    if (module.restarts > 0 && total.received > accounted) {
        findings.add(Effect::loss, fmt::format("{}: {} packets were received, and lost with its process", name,
                                               total.received - accounted));
    } else if (module.restarts == 0 && total.received != accounted) {
        findings.add(Effect::failure,
                     fmt::format("{}: the counts do not balance: it received {} packets, and wrote or dropped {}", name,
                                 total.received, accounted));
    }
}

void account_for_module(const PlannedModule& planned, const ModuleSnapshot& module, const RunRecord& run,
                        Findings& findings) {
    const ModuleSpec& spec = planned.spec;
    const auto death = run.borne_deaths.find(planned.process);
    // The loss of a whole host is told of the user's own modules.
    const auto is_told = [&] { return std::ranges::count(run.borne_deaths | std::views::values, death->second) > 1; };
    if (death != run.borne_deaths.end() && !(spec.is_link_end() && is_told())) {
        findings.add_borne_failure(spec, fmt::format("{}: {}, and the run went on", spec.name, death->second));
    }
    std::set<std::string_view> said;
    for (const auto& note : module.notes) {
        if (!said.insert(note.text).second && module.restarts > 0) {
            continue;
        }
        if (note.effect == Effect::failure && planned.on_failure == OnFailure::go_on) {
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
    if (spec.is_source()) {
        account_for_sources(spec.name, module, findings);
    }
}

Findings account_for_modules(const Plan& plan, const RunRecord& run, std::span<const ModuleSnapshot> modules) {
    Findings findings;
    for (const auto& failure : run.failures) {
        findings.add(Effect::failure, failure);
    }
    for (const auto& [process, restarts] : run.restarts) {
        if (restarts.count > 0) {
            findings.add_restart(
                fmt::format(R"(process "{}" was restarted {} because {})", plan.processes[process],
                            restarts.count == 1 ? "once," : fmt::format("{} times, the last", restarts.count),
                            restarts.last_cause));
        }
    }
    for (const auto index : run.late_senders) {
        findings.add(Effect::loss,
                     fmt::format("{}: was held up at the stop until the network readers had closed. They miss what it "
                                 "sent to them from then on",
                                 plan.modules[index].spec.name));
    }
    for (std::size_t index = 0; index < modules.size(); ++index) {
        account_for_module(plan.modules[index], modules[index], run, findings);
    }
    return findings;
}

Value write_module_entry(const Plan& plan, const PlannedModule& planned, const ModuleSnapshot& module) {
    const ModuleSpec& spec = planned.spec;
    Value entry = Value::object({{"type", spec.type}, {"counters", write_counters(module)}});
    if (!plan.hosts.empty()) {
        entry.add("host", plan.hosts[planned.host].name);
    }
    if (planned.on_failure == OnFailure::restart) {
        entry.add("restarts", module.restarts);
    }
    if (!planned.replica_of.empty()) {
        entry.add("replica_of", planned.replica_of);
    }
    if (spec.inputs.empty()) {
        entry.add("sources", write_sources(module));
    }
    return entry;
}

/// What has become of a producer's records on their way to another host.
struct Passage {
    std::uint64_t left_behind = 0;
    bool is_broken = false;
};

/// By the receiver's name. Any other name has a passage in which nothing happens.
using Passages = std::unordered_map<std::string, Passage>;

Passages find_passages(const Plan& plan, std::span<const ModuleSnapshot> modules) {
    const auto is_broken = [](const ModuleSnapshot& end) {
        return has_failed(end) || end.count(link_counter::gave_up) > 0;
    };
    Passages passages;
    for (const auto& crossing : plan.crossings) {
        passages[plan.modules[crossing.receiver].spec.name] = {
            left_behind_by(modules[crossing.sender]),
            is_broken(modules[crossing.sender]) || is_broken(modules[crossing.receiver])};
    }
    return passages;
}

/// Each end of a link counts for itself, so that a record that vanished between them shows. A link `was_cut` if its
/// ends may have missed each other in a restart.
Value account_for_link(const InputSpec& input, const ModuleSnapshot& producer, const std::string& to,
                       const ModuleSnapshot& consumer, ModuleSnapshot::Link link, Passage passage, bool was_cut,
                       Findings& findings) {
    link.skipped += passage.left_behind;
    std::uint64_t written = producer.count("records_out");
    if (was_cut) {
        link.skipped = std::min(link.skipped, saturating_subtract(written, link.read));
    }
    if (producer.phase != Phase::finished || was_cut) {
        // It may have died, or been frozen, before it counted its last batch.
        written = std::max(written, link.read + link.skipped);
    }
    const bool is_excused =
        was_cut || passage.is_broken || findings.failed() || has_failed(producer) || has_failed(consumer);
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
    } else if (consumer.restarts > 0 && link.skipped > 0 && input.sources.empty() &&
               input.share.rule == Share::Rule::all) {
        findings.add(Effect::loss, fmt::format("{}: skipped {} of the {} records from {} while it was down", to,
                                               link.skipped, written, input.from));
    }
    return Value::object(
        {{"from", input.from}, {"to", to}, {"written", written}, {"read", link.read}, {"skipped", link.skipped}});
}

/// What each replica skips, another must have read.
void account_for_shares(const Plan& plan, std::span<const ModuleSnapshot> modules,
                        const std::unordered_map<std::string, const ModuleSnapshot*>& by_name, Passages& passages,
                        Findings& findings) {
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
                sum.is_excused = sum.is_excused || findings.failed() || has_failed(modules[index]) ||
                                 modules[index].restarts > 0 || passages[input.via].is_broken;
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

}  // namespace

std::string iso_time(std::chrono::system_clock::time_point time) {
    return fmt::format("{:%Y-%m-%dT%H:%M:%S}Z", fmt::gmtime(std::chrono::system_clock::to_time_t(time)));
}

ModuleSnapshot snapshot_before_a_run(const ModuleSpec& spec, Phase phase) {
    ModuleSnapshot snapshot{.phase = phase};
    snapshot.inputs.resize(spec.inputs.size());
    return snapshot;
}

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

Value write_sources(const ModuleSnapshot& module) {
    Value sources = Value::object();
    for (const auto& [id, source] : module.sources) {
        sources.add(std::to_string(id), Value::object({{"received", source.received},
                                                       {"lost", source.lost},
                                                       {"duplicate", source.duplicate},
                                                       {"reordered", source.reordered},
                                                       {"resyncs", source.resyncs}}));
    }
    return sources;
}

std::uint64_t left_behind_by(const ModuleSnapshot& sender) {
    return sender.count(link_counter::unwanted) + (sender.inputs.empty() ? 0 : sender.inputs.front().skipped);
}

Value write_crossings(const Plan& plan, std::span<const ModuleSnapshot> modules) {
    Value all = Value::object();
    for (const auto& crossing : plan.crossings) {
        const ModuleSnapshot& sender = modules[crossing.sender];
        const ModuleSnapshot& receiver = modules[crossing.receiver];
        Value entry = plan.describe(crossing);
        entry.add("sent", sender.count(link_counter::sent));
        entry.add("received", receiver.count("records_out"));
        entry.add("bytes", receiver.count("bytes_out"));
        entry.add("queued", sender.count(link_counter::queued_bytes));
        entry.add("resent_batches", sender.count(link_counter::resent));
        entry.add("cpu_seconds", to_seconds(sender.cpu_time + receiver.cpu_time));
        all.add(plan.modules[crossing.sender].spec.name, std::move(entry));
    }
    return all;
}

std::vector<Alarm> alarms_of_modules(const Plan& plan, std::span<const ModuleSnapshot> modules) {
    std::vector<Alarm> all;
    for (std::size_t index = 0; index < modules.size(); ++index) {
        for (const auto& alarm : modules[index].alarms) {
            all.push_back({alarm, plan.modules[index].spec.name});
        }
    }
    return all;
}

Value write_alarms(const Plan& plan, std::span<const ModuleSnapshot> modules, const AlarmBook& book) {
    Value list = Value::list();
    for (const auto& some : {alarms_of_modules(plan, modules), book.all()}) {
        for (const auto& alarm : some) {
            list.push(alarm.write());
        }
    }
    return list;
}

Value assess_run(const Plan& plan, const RunRecord& run, std::span<const ModuleSnapshot> modules) {
    const Findings findings = account_for_modules(plan, run, modules);
    return Value::object({{"status", findings.status()}, {"problems", findings.problems()}});
}

Value make_report(const Plan& plan, const RunRecord& run, std::span<const ModuleSnapshot> modules,
                  const AlarmBook& book) {
    Findings findings = account_for_modules(plan, run, modules);
    std::set<std::string> interrupted;
    Value entries = Value::object();
    std::unordered_map<std::string, const ModuleSnapshot*> by_name;
    for (std::size_t index = 0; index < modules.size(); ++index) {
        const ModuleSpec& spec = plan.modules[index].spec;
        if (!spec.is_link_end()) {
            entries.add(spec.name, write_module_entry(plan, plan.modules[index], modules[index]));
        }
        by_name[spec.name] = &modules[index];
        if (const auto found = run.restarts.find(plan.modules[index].process);
            found != run.restarts.end() && found->second.is_interrupted) {
            interrupted.insert(spec.name);
        }
    }
    Passages passages = find_passages(plan, modules);
    Value links = Value::list();
    for (std::size_t index = 0; index < modules.size(); ++index) {
        const ModuleSpec& spec = plan.modules[index].spec;
        for (std::size_t input = 0; input < spec.inputs.size() && !spec.is_link_end(); ++input) {
            const bool was_cut =
                interrupted.contains(spec.inputs[input].from) || (spec.is_in_line() && modules[index].restarts > 0);
            links.push(account_for_link(spec.inputs[input], *by_name.at(spec.inputs[input].from), spec.name,
                                        modules[index], modules[index].inputs.at(input),
                                        passages[spec.inputs[input].via], was_cut, findings));
        }
    }
    if (interrupted.empty()) {
        account_for_shares(plan, modules, by_name, passages, findings);
    }
    constexpr std::array endings{"request", "limit", "sources", "failure"};
    Value report = Value::object(
        {{"run", run.info.number},
         {"name", plan.name},
         {"status", findings.status()},
         {"started", iso_time(run.started)},
         {"stopped", iso_time(run.stopped)},
         {"seconds", to_seconds(run.stopped - run.started)},
         {"ended_by", endings.at(static_cast<std::size_t>(run.ended_by))},
         {"ended_because", run.ended_because},
         {"reproducible", findings.reproducible()},
         {"version", std::string{version()}},
         {"format_version", 1},
         {"problems", findings.problems()},
         {"remarks", findings.remarks()},
         {"alarms", write_alarms(plan, modules, book)},
         {"modules", std::move(entries)},
         {"links", std::move(links)},
         {"files", run.files.is_null() ? list_files(plan, run.info.folder, modules, host_name()) : run.files}});
    if (!plan.hosts.empty()) {
        report.add("hosts", run.hosts.is_null() ? Value::object() : run.hosts);
        report.add("crossings", write_crossings(plan, modules));
    }
    return report;
}

}  // namespace daqling
