#include "daqling_core/control/alarm_watch.hpp"

#include "daqling_core/control/report.hpp"

namespace daqling {

AlarmWatch::AlarmWatch(const Plan& plan, const RunInfo& run, AlarmActions& actions)
    : plan_{plan}, run_{run}, actions_{actions}, built_in_{plan} {
    for (const auto& rule : plan.alarms.rules) {
        rules_.emplace_back(rule, plan);
    }
}

void AlarmWatch::judge(const BuiltInAlarms::View& view) {
    built_in_.judge(view, book_);
    for (auto& rule : rules_) {
        rule.judge(view.modules, view.is_flowing, view.now, book_);
    }
}

void AlarmWatch::announce(std::span<const ModuleSnapshot> modules) {
    for (const auto& alarm : alarms_of_modules(plan_, modules)) {
        announce(alarm, false);
    }
    for (const auto& alarm : book_.all()) {
        announce(alarm, true);
    }
}

void AlarmWatch::announce(Alarm alarm, bool is_own) {
    const std::uint32_t changes = 2 * alarm.times - (alarm.active ? 1 : 0);
    std::uint32_t& told = announced_[{is_own, {alarm.module, alarm.name}}];
    // Of a flurry between two looks, whole rounds are left out. Raised and cleared still come in turn.
    while (changes > told + 3) {
        told += 2;
    }
    while (told < changes) {
        alarm.active = ++told % 2 == 1;
        if (is_own) {
            log_alarm(run_.folder, alarm.active ? Log::Level::warning : Log::Level::info,
                      alarm.active ? fmt::format("alarm: {}: {}", alarm.module, alarm.text)
                                   : fmt::format("alarm cleared: {}: {}", alarm.module, alarm.name));
        }
        for (const auto& action : plan_.alarms.actions) {
            if ((alarm.active ? action.on_raised : action.on_cleared) && action.is_for(alarm.module, alarm.name)) {
                actions_.post(action, {alarm, plan_.name, run_.number, run_.folder});
            }
        }
    }
}

}  // namespace daqling
