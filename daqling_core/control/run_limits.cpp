#include "daqling_core/control/run_limits.hpp"

#include <algorithm>
#include <map>

#include "daqling_core/config/json.hpp"
#include "daqling_core/config/units.hpp"

namespace daqling {
namespace {

bool is_recorder(const PlannedModule& module) { return module.spec.type == "recorder"; }

bool records_events(const PlannedModule& module) {
    return is_recorder(module) && std::ranges::any_of(module.spec.inputs, [](const InputSpec& input) {
               return is_framed(input.stream.content);
           });
}

/// A command line has only text.
std::uint64_t read_count(const Value& value) {
    Value number = value;
    if (value.is_text()) {
        try {
            number = parse_json(value.as_text());
        } catch (const Invalid&) {
            throw Invalid{value.place, "must be a whole number, not {}", value.brief()};
        }
    }
    return number.as_integer<std::uint64_t>(1);
}

Value or_null(std::optional<std::uint64_t> count) { return count ? Value{*count} : Value{}; }

}  // namespace

RunProgress RunProgress::measure(const Plan& plan, std::span<const ModuleSnapshot> modules, Duration duration) {
    RunProgress progress{.duration = duration};
    const bool has_events = std::ranges::any_of(plan.modules, records_events);
    std::map<std::string_view, std::uint64_t> by_farm;
    for (std::size_t index = 0; index < modules.size(); ++index) {
        const PlannedModule& module = plan.modules[index];
        if (!is_recorder(module)) {
            continue;
        }
        progress.bytes += modules[index].count("file_bytes");
        if (!has_events || records_events(module)) {
            auto& events = by_farm[module.replica_of.empty() ? module.spec.name : module.replica_of];
            events += modules[index].count("file_events");
            progress.events = std::max(progress.events, events);
        }
    }
    return progress;
}

Value RunProgress::write() const {
    return Value::object({{"duration", to_seconds(duration)}, {"events", events}, {"bytes", bytes}});
}

RunLimits RunLimits::read(const Value& value) {
    Diagnostics diagnostics;
    diagnostics.check_keys(value, {"duration", "events", "bytes", "runs"}, "a run", "limit");
    const auto take = [&](std::string_view key, auto& limit, auto read_one) {
        if (const Value* given = value.find(key); given != nullptr && given->is_null()) {
            limit.reset();
        } else if (given != nullptr) {
            diagnostics.attempt(key, [&] { limit = read_one(*given); });
        }
    };
    RunLimits limits;
    take("duration", limits.duration, read_duration);
    take("events", limits.events, read_count);
    take("bytes", limits.bytes, [](const Value& size) { return Size::read(size).bytes; });
    take("runs", limits.runs, read_count);
    diagnostics.throw_if_any();
    return limits;
}

Value RunLimits::write() const {
    return Value::object({{"duration", duration ? Value{to_seconds(*duration)} : Value{}},
                          {"events", or_null(events)},
                          {"bytes", or_null(bytes)},
                          {"runs", or_null(runs)}});
}

void RunLimits::check(const Plan& plan) const {
    if ((events || bytes) && std::ranges::none_of(plan.modules, is_recorder)) {
        throw ConfigError{fmt::format(R"(a limit of {} counts what recorders take, and "{}" has no recorder)",
                                      events ? "events" : "bytes", plan.name)};
    }
}

std::optional<std::string> RunLimits::reached_by(const RunProgress& progress) const {
    if (duration && progress.duration >= *duration) {
        return "its time was up";
    }
    if (events && progress.events >= *events) {
        return fmt::format("it reached {} events", *events);
    }
    if (bytes && progress.bytes >= *bytes) {
        return fmt::format("it reached {}", Size{*bytes}.text());
    }
    return std::nullopt;
}

}  // namespace daqling
