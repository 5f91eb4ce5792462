#pragma once

#include <deque>
#include <span>
#include <vector>

#include "daqling_core/control/alarm_book.hpp"
#include "daqling_core/topology/plan.hpp"

namespace daqling {

/// Judges one of a topology's rules through one run.
class RuleJudge {
public:
    RuleJudge(const AlarmRule& rule, const Plan& plan);

    /// `is_flowing` is false in a pause and in a stop, when no rate is judged.
    void judge(std::span<const ModuleSnapshot> modules, bool is_flowing, Clock::time_point now, AlarmBook& book);

private:
    struct Sample {
        Clock::time_point time;
        double value = 0;
    };

    /// Empty if none of the modules has the counter.
    [[nodiscard]] std::optional<double> read(std::span<const ModuleSnapshot> modules) const;
    /// Empty until there are samples over the rule's whole time.
    std::optional<double> rate_of(Sample newest);
    void compare(double measured, Clock::time_point now, AlarmBook& book) const;
    [[nodiscard]] std::string describe(double measured) const;
    [[nodiscard]] std::string describe_unknown(const ModuleSnapshot& module) const;

    const AlarmRule& rule_;
    std::vector<std::size_t> members_;  ///< The module, or its replicas.
    std::deque<Sample> samples_;
};

}  // namespace daqling
