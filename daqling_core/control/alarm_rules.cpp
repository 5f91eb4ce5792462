#include "daqling_core/control/alarm_rules.hpp"

#include <algorithm>

#include "daqling_core/control/report.hpp"

namespace daqling {
namespace {

/// So that a value that hovers at its bound raises one alarm, and not many.
constexpr Duration calm_before_a_rule_clears = std::chrono::seconds{1};

/// Its counters, and the sums of its sources' accounts.
Value counters_for_rules(const ModuleSnapshot& module, bool is_source) {
    Value counters = write_counters(module);
    counters.set("restarts", module.restarts);
    using Source = ModuleSnapshot::Source;
    for (const auto& [name, field] :
         {std::pair{"received", &Source::received}, std::pair{"lost", &Source::lost},
          std::pair{"duplicate", &Source::duplicate}, std::pair{"reordered", &Source::reordered},
          std::pair{"resyncs", &Source::resyncs}}) {
        if (is_source && counters.find(name) == nullptr) {
            std::uint64_t sum = 0;
            for (const auto& [id, source] : module.sources) {
                sum += source.*field;
            }
            counters.add(name, sum);
        }
    }
    return counters;
}

std::string plain_number(double number) {
    return std::abs(number) >= 1000 ? fmt::format("{:.0f}", number) : fmt::format("{:.4g}", number);
}

}  // namespace

RuleJudge::RuleJudge(const AlarmRule& rule, const Plan& plan) : rule_{rule} {
    for (std::size_t index = 0; index < plan.modules.size(); ++index) {
        if (plan.modules[index].spec.name == rule.module || plan.modules[index].replica_of == rule.module) {
            members_.push_back(index);
        }
    }
}

void RuleJudge::judge(std::span<const ModuleSnapshot> modules, bool is_flowing, Clock::time_point now,
                      AlarmBook& book) {
    const bool has_finished =
        std::ranges::all_of(members_, [&](std::size_t index) { return modules[index].phase == Phase::finished; });
    const std::optional<double> measured = read(modules);
    // A module that has not come through its start may not have made its counters.
    if (measured || modules[members_.front()].has_run) {
        book.follow({rule_.module, fmt::format("{} {}", alarm_name::unknown_counter, rule_.name)}, !measured, {}, now,
                    [&] { return describe_unknown(modules[members_.front()]); });
    }
    if (!measured || (rule_.of_rate && (!is_flowing || has_finished))) {
        samples_.clear();
        book.suspend({rule_.module, rule_.name});
    } else if (!rule_.of_rate) {
        compare(*measured, now, book);
    } else if (const auto rate = rate_of({now, *measured})) {
        compare(*rate, now, book);
    }
}

void RuleJudge::compare(double measured, Clock::time_point now, AlarmBook& book) const {
    const bool holds = (rule_.above && measured > *rule_.above) || (rule_.below && measured < *rule_.below);
    book.follow({rule_.module, rule_.name}, holds, {rule_.lasting, calm_before_a_rule_clears}, now,
                [&] { return describe(measured); });
}

std::optional<double> RuleJudge::read(std::span<const ModuleSnapshot> modules) const {
    std::optional<double> sum;
    for (const auto index : members_) {
        const Value counters = counters_for_rules(modules[index], modules[index].inputs.empty());
        if (const Value* counter = counters.find(rule_.counter)) {
            sum = sum.value_or(0) + counter->as_number();
        }
    }
    return sum;
}

std::optional<double> RuleJudge::rate_of(Sample newest) {
    constexpr int samples_per_window = 50;
    if (samples_.empty() || newest.time - samples_.back().time >= rule_.over / samples_per_window) {
        samples_.push_back(newest);
    }
    while (samples_.size() > 1 && newest.time - samples_[1].time >= rule_.over) {
        samples_.pop_front();
    }
    const Duration span = newest.time - samples_.front().time;
    return span < rule_.over ? std::nullopt : std::optional{(newest.value - samples_.front().value) / to_seconds(span)};
}

std::string RuleJudge::describe(double measured) const {
    const bool is_above = rule_.above && measured > *rule_.above;
    const char* unit = rule_.of_rate ? "/s" : "";
    return fmt::format("{}: {} is {}{}, {} {}{}{}", rule_.text.empty() ? rule_.name : rule_.text, rule_.counter,
                       plain_number(measured), unit, is_above ? "above" : "below",
                       plain_number((is_above ? rule_.above : rule_.below).value_or(0)), unit,
                       rule_.lasting > Duration{} ? fmt::format(" for {:g} s", to_seconds(rule_.lasting)) : "");
}

std::string RuleJudge::describe_unknown(const ModuleSnapshot& module) const {
    const Value counters = counters_for_rules(module, module.inputs.empty());
    std::vector<std::string> names;
    std::ranges::transform(counters.as_object(), std::back_inserter(names), &Value::Member::key);
    return rule_.place.locate(fmt::format(R"(rule "{}" watches nothing, as "{}" has no counter {}.{})", rule_.name,
                                          rule_.module, Value{rule_.counter}.brief(), suggest(rule_.counter, names)));
}

}  // namespace daqling
