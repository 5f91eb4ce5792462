#pragma once

#include <map>
#include <span>
#include <vector>

#include "daqling_core/control/alarm_actions.hpp"
#include "daqling_core/control/alarm_rules.hpp"
#include "daqling_core/control/built_in_alarms.hpp"

namespace daqling {

/// All alarms of one run: the built-in ones, the rules' and the modules' own. It sets off their actions.
class AlarmWatch {
public:
    AlarmWatch(const Plan& plan, const RunInfo& run, AlarmActions& actions);

    /// For what only the run's control can tell, such as a death.
    [[nodiscard]] AlarmBook& book() { return book_; }
    [[nodiscard]] const AlarmBook& book() const { return book_; }
    void judge(const BuiltInAlarms::View& view);
    /// Logs each change since the last call, and hands it to its actions.
    void announce(std::span<const ModuleSnapshot> modules);

private:
    void announce(Alarm alarm, bool is_own);

    const Plan& plan_;
    const RunInfo& run_;
    AlarmActions& actions_;
    AlarmBook book_;
    BuiltInAlarms built_in_;
    std::vector<RuleJudge> rules_;
    /// How often each has been raised or has cleared, by whether it is the controller's own.
    std::map<std::pair<bool, AlarmBook::Key>, std::uint32_t> announced_;
};

}  // namespace daqling
