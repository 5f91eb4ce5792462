#include <algorithm>
#include <map>
#include <unordered_map>

#include "daqling_core/module/module.hpp"
#include "modules/trigger_window/trigger_window.hpp"

namespace daqling {
namespace {

/// Decides at each multiple of a period that its input's data cover. A record with a span covers that span. A source
/// of instants covers the time from each to the next, unless it was reset between them.
class PeriodicTrigger : public Processor {
public:
    struct Settings : WindowSettings {
        Settings() : WindowSettings{.before = 0, .after = 1} {}

        DataSpan period;
    };

    static void describe(Description<Settings>& module) {
        module.summary("Asks for an event at each multiple of a period that its input's data cover.");
        module.accepts({Content::fragments, Content::hits});
        module.setting("period", &Settings::period, "The time from one decision to the next.").required().at_least(1);
        WindowSettings::describe(module);
    }

    static void plan(const Settings& settings, Planner& planner) {
        const Stream input = planner.merged();
        if (settings.period.ticks(input.clock_hz) == 0) {
            planner.refuse("period", R"(has a "period" of less than one tick)");
        }
        settings.plan_decisions(planner, input.longest_span());
    }

    PeriodicTrigger(const Settings& settings, Context& context)
        : decisions_{settings, context}, period_{settings.period.ticks(context.output().stream().clock_hz)} {}

    void process(const Record& record, Output& /*output*/) override {
        if (record.has(flag::mistimed)) {
            return;
        }
        Ticks begin = record.timestamp;
        if (record.span == 0) {
            Ticks& previous = previous_instant_.try_emplace(record.source, begin).first->second;
            begin = record.has(flag::resync) ? begin : std::min(begin, previous);
            previous = std::max(previous, record.timestamp);
        }
        newest_end_ = std::max(newest_end_, record.end());
        const std::uint64_t first = std::max(next_, first_multiple_from(begin));
        if (const std::uint64_t end = first_multiple_from(record.end()); first < end) {
            auto& known_end = covered_[first];
            known_end = std::max(known_end, end);
        }
    }

    void mark(const Record& marker, Output& /*output*/) override {
        if (marker.kind == Kind::absence && marker.as<Absence>() != Absence::lost) {
            previous_instant_.erase(marker.source);
        }
    }

    void advance(Ticks watermark, Output& /*output*/) override {
        // Past the newest instant, it is not yet known whether a next one will cover the time.
        const Ticks known = previous_instant_.empty() ? watermark : std::min(watermark, newest_end_);
        decide_before(known);
        decisions_.advance(std::max(known, next_ <= end_of_time / period_ ? next_ * period_ : 0));
    }

    void finish(Output& /*output*/) override { decide_before(end_of_time); }

private:
    [[nodiscard]] std::uint64_t first_multiple_from(Ticks time) const {
        return time == 0 ? 0 : (time - 1) / period_ + 1;
    }

    void decide_before(Ticks time) {
        const std::uint64_t limit = first_multiple_from(time);
        while (!covered_.empty() && covered_.begin()->first < limit) {
            const auto [first, end] = *covered_.begin();
            for (next_ = std::max(next_, first); next_ < std::min(end, limit); ++next_) {
                decisions_.decide(next_ * period_);
            }
            if (end > limit) {
                break;
            }
            covered_.erase(covered_.begin());
        }
        next_ = std::max(next_, limit);
    }

    DecisionWriter decisions_;
    Ticks period_;
    std::uint64_t next_ = 0;                          ///< The first multiple that is not yet settled.
    std::map<std::uint64_t, std::uint64_t> covered_;  ///< Ranges of multiples: the first, and the one after the last.
    std::unordered_map<SourceId, Ticks> previous_instant_;
    Ticks newest_end_ = 0;
};

}  // namespace
}  // namespace daqling

DAQLING_MODULE(daqling::PeriodicTrigger, "periodic_trigger")
