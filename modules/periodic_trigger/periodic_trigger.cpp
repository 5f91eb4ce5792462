#include <algorithm>
#include <map>
#include <unordered_map>

#include "daqling_core/module/module.hpp"
#include "modules/trigger_window/trigger_window.hpp"

namespace daqling {
namespace {

/// Decides at each multiple of a period that its input's data cover. README.md says what they cover.
class PeriodicTrigger : public Trigger {
public:
    struct Settings : WindowSettings {
        Settings() : WindowSettings{.before = 0, .after = 1} {}

        DataSpan period;
        DataSpan max_gap{std::chrono::seconds{10}};
    };

    static void describe(Description<Settings>& module) {
        module.summary("Asks for an event at each multiple of a period that its input's data cover.");
        module.accepts({Content::fragments, Content::hits});
        module.setting("period", &Settings::period, "The time from one decision to the next.").required().at_least(1);
        WindowSettings::describe(module);
        describe_commands(module);
        module
            .setting("max_gap", &Settings::max_gap,
                     "A record without a span covers the time to its source's next, but no more than this.")
            .at_least(1);
    }

    static void plan(const Settings& settings, Planner& planner) {
        if (settings.period.ticks(planner.merged().clock_hz) == 0) {
            planner.refuse("period", R"(has a "period" of less than one tick)");
        }
        planner.require_distinct_sources(planner.merged().content);
        settings.plan_decisions(planner, 0, settings.period.ticks(planner.merged().clock_hz));
    }

    PeriodicTrigger(const Settings& settings, Context& context)
        : Trigger{settings, context},
          period_{settings.period.ticks(context.output().stream().clock_hz)},
          max_gap_{settings.max_gap.ticks(context.output().stream().clock_hz)} {}

    void process(const Record& record, Output& /*output*/) override {
        if (record.has(flag::mistimed)) {
            return;
        }
        if (record.span > 0) {
            cover({record.timestamp, record.end()});
            return;
        }
        Instants& source = instants_[record.source];
        if (source.latest && record.timestamp > *source.latest && !record.has(flag::resync)) {
            cover_from_latest(source, record.timestamp);
        }
        cover({record.timestamp, record.end()});
        // A hit that was cut short may come after the absence that cut it.
        if (record.timestamp >= source.latest.value_or(source.absent_since)) {
            source.latest = record.timestamp;
        }
    }

    void mark(const Record& marker, Output& /*output*/) override {
        if (marker.kind == Kind::absence && !is_loss(marker.as<Absence>()) &&
            marker.as<Absence>() != Absence::prescaled) {
            Instants& source = instants_[marker.source];
            cover_from_latest(source, marker.timestamp);
            source = {.absent_since = marker.timestamp};
        }
    }

    void advance(Ticks watermark, Output& /*output*/) override {
        // A source that ends says so before the watermark passes its last record. So the others go on.
        for (const auto& [id, source] : instants_) {
            cover_from_latest(source, watermark);
        }
        decide_before(watermark);
        decisions().advance(watermark, next_ <= end_of_time / period_ ? next_ * period_ : 0);
    }

    void finish(Output& /*output*/) override { decide_before(end_of_time); }

private:
    struct Instants {
        std::optional<Ticks> latest;
        Ticks absent_since = 0;
    };

    [[nodiscard]] std::uint64_t first_multiple_from(Ticks time) const {
        return time == 0 ? 0 : (time - 1) / period_ + 1;
    }

    void cover_from_latest(const Instants& source, Ticks end) {
        if (source.latest) {
            cover({*source.latest, std::min(end, saturating_add(*source.latest, max_gap_))});
        }
    }

    void cover(Window time) {
        const std::uint64_t first = std::max(next_, first_multiple_from(time.begin));
        if (const std::uint64_t end = first_multiple_from(time.end); first < end) {
            auto& known_end = covered_[first];
            known_end = std::max(known_end, end);
        }
    }

    void decide_before(Ticks time) {
        const std::uint64_t limit = first_multiple_from(time);
        while (!covered_.empty() && covered_.begin()->first < limit) {
            const auto [first, end] = *covered_.begin();
            for (next_ = std::max(next_, first); next_ < std::min(end, limit); ++next_) {
                decisions().decide(next_ * period_);
            }
            if (end > limit) {
                break;
            }
            covered_.erase(covered_.begin());
        }
        next_ = std::max(next_, limit);
    }

    Ticks period_;
    Ticks max_gap_;
    std::uint64_t next_ = 0;                          ///< The first multiple that is not yet settled.
    std::map<std::uint64_t, std::uint64_t> covered_;  ///< Ranges of multiples: the first, and the one after the last.
    std::unordered_map<SourceId, Instants> instants_;
};

}  // namespace
}  // namespace daqling

DAQLING_MODULE(daqling::PeriodicTrigger, "periodic_trigger")
