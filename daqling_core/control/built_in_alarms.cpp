#include "daqling_core/control/built_in_alarms.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "daqling_core/config/units.hpp"

namespace daqling {
namespace {

using std::chrono::seconds;

constexpr Duration stuck_before_alarm = seconds{5};
/// A packet that is out of order counts as lost until it comes.
constexpr Duration time_to_fill_a_gap = std::chrono::milliseconds{500};
constexpr Duration calm_before_loss_clears = seconds{5};
constexpr Duration shortest_silence = seconds{5};
/// A source is silent after this many of its usual intervals, which it takes as many records to know. Records that
/// come together count as one arrival, or a source that sends in bursts would seem to be fast.
constexpr std::uint64_t intervals_of_silence = 10;
constexpr double nearly_full = 0.75;
constexpr std::uint64_t least_disk_seconds = 600;
constexpr std::uint64_t least_disk_room = 100U << 20U;

/// The module's own active alarms that begin so.
bool has_own_alarm(const ModuleSnapshot& module, std::string_view beginning) {
    return std::ranges::any_of(module.alarms,
                               [&](const auto& alarm) { return alarm.active && alarm.name.starts_with(beginning); });
}

}  // namespace

BuiltInAlarms::BuiltInAlarms(const Plan& plan) : plan_{plan}, watched_(plan.modules.size()) {
    std::map<std::string, bool> replays;
    for (std::size_t index = 0; index < watched_.size(); ++index) {
        const ModuleSpec& spec = plan.modules[index].spec;
        watched_[index].is_replay = replays[spec.name] =
            spec.inputs.empty()
                ? spec.finite
                : std::ranges::all_of(spec.inputs, [&](const InputSpec& input) { return replays[input.from]; });
    }
}

void BuiltInAlarms::judge(const View& view, AlarmBook& book) {
    const Duration passed = time_watched(std::exchange(judged_at_, view.now).value_or(view.now), view.now);
    for (std::size_t index = 0; index < watched_.size(); ++index) {
        book.follow(key(index, alarm_name::stuck_module), view.flow.stuck_for(index) >= stuck_before_alarm, {},
                    view.now,
                    [] { return fmt::format("has shown no sign of life for {:g} s", to_seconds(stuck_before_alarm)); });
        judge_loss(index, view, book);
        if (plan_.modules[index].spec.is_link_end()) {
            continue;  // When its ring or its queue is full, so is the producer's.
        }
        judge_ring(index, view, book);
        judge_disk(index, view, book);
        if (plan_.modules[index].spec.inputs.empty()) {
            judge_silence(index, view, passed, book);
        }
    }
}

void BuiltInAlarms::judge_loss(std::size_t index, const View& view, AlarmBook& book) {
    const ModuleSnapshot& module = view.modules[index];
    Watched& watched = watched_[index];
    std::uint64_t lost = 0;
    for (const auto& [id, source] : module.sources) {
        lost += source.lost;
    }
    auto& recent = watched.recently_lost;
    if (recent.empty()) {
        recent.emplace_back(view.now, 0);
    }
    recent.emplace_back(view.now, lost);
    while (recent.size() > 1 && (view.is_last || view.now - recent[1].first >= time_to_fill_a_gap)) {
        recent.pop_front();
    }
    std::uint64_t losses = std::ranges::min(recent, {}, [](const auto& sample) { return sample.second; }).second;
    std::vector<std::string> kinds;
    if (losses > 0) {
        kinds.push_back(fmt::format("{} lost", lost));
    }
    for (const auto& counter : module.counters) {
        if (counter.effect != Effect::loss || counter.value == 0) {
            continue;
        }
        const bool is_told = std::ranges::any_of(
            module.alarms, [&](const auto& alarm) { return alarm.name.starts_with(counter.name + ' '); });
        losses += is_told ? 0 : counter.value;
        kinds.push_back(fmt::format("{} {}", counter.value, counter.name));
    }
    const auto alarm = key(index, alarm_name::loss);
    const auto describe = [&] { return fmt::format("data are being lost. So far: {}", fmt::join(kinds, ", ")); };
    book.follow(alarm, losses > watched.losses, {{}, calm_before_loss_clears}, view.now, describe);
    if (!kinds.empty()) {
        book.reword(alarm, describe());
    }
    watched.losses = std::max(watched.losses, losses);
}

void BuiltInAlarms::judge_silence(std::size_t index, const View& view, Duration passed, AlarmBook& book) {
    const ModuleSnapshot& module = view.modules[index];
    Watched& watched = watched_[index];
    const std::uint64_t records = module.count("records_out") + module.count("dropped");
    const bool is_excused = !view.is_flowing || module.phase != Phase::running || view.flow.is_stuck(index) ||
                            module.activity == Activity::waiting_for_space || has_own_alarm(module, "no data");
    const double usual = to_seconds(watched.time_sending) / std::max(1.0, static_cast<double>(watched.arrivals));
    const Duration longest = std::max(shortest_silence, from_seconds(usual * intervals_of_silence));
    if (std::exchange(watched.records, records) != records) {
        ++watched.arrivals;
        // An outage must not teach it much patience, but one that keeps coming back is a habit.
        watched.time_sending += passed + std::min(watched.time_silent, longest);
        watched.time_silent = {};
        book.clear(key(index, alarm_name::silent_source));
        return;
    }
    watched.time_silent = is_excused ? Duration{} : watched.time_silent + passed;
    const bool has_habit = records >= intervals_of_silence * std::max<std::size_t>(1, module.sources.size());
    if (watched.time_silent >= longest && (has_habit || plan_.modules[index].spec.listens)) {
        book.raise(key(index, alarm_name::silent_source),
                   fmt::format("has given no data for {:.0f} s", to_seconds(watched.time_silent)));
    }
}

void BuiltInAlarms::judge_ring(std::size_t index, const View& view, AlarmBook& book) const {
    const LinkLoad* link = view.flow.pressed_output(index);
    const auto bottleneck = view.flow.bottleneck();
    // A replay goes as fast as its slowest module, so its rings are full unless something is wrong.
    const bool matters = !watched_[index].is_replay || (bottleneck && view.flow.is_stuck(*bottleneck));
    const bool holds = link != nullptr && link->fill >= nearly_full && matters;
    book.follow(key(index, alarm_name::ring_nearly_full), holds, {seconds{1}, seconds{view.is_last ? 0 : 2}}, view.now,
                [&] {
                    return fmt::format(R"(its ring is {:.0f}% full, as "{}" does not keep up)", 100 * link->fill,
                                       plan_.modules[bottleneck.value_or(link->to)].spec.name);
                });
}

void BuiltInAlarms::judge_disk(std::size_t index, const View& view, AlarmBook& book) const {
    const ModuleSnapshot& module = view.modules[index];
    const std::uint64_t room = module.count("room_bytes");
    const std::uint64_t time = module.count("seconds_until_full");
    const auto alarm = key(index, alarm_name::disk_nearly_full);
    // With no room at all, the recorder's own alarm has taken over.
    if (room == 0 || module.phase != Phase::running) {
        book.suspend(alarm);
        return;
    }
    const std::uint64_t margin = book.is_active(alarm) ? 2 : 1;
    const bool is_tight = room < least_disk_room * margin;
    book.follow(alarm, is_tight || time < least_disk_seconds * margin, {seconds{is_tight ? 0 : 3}, seconds{2}},
                view.now, [&] {
                    return fmt::format("its disk has room for only {} more{}", Size{room}.text(),
                                       time < least_disk_seconds ? fmt::format(", which last {} s", time) : "");
                });
}

}  // namespace daqling
