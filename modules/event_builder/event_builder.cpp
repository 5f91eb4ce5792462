#include <variant>

#include "modules/event_builder/answer_joiner.hpp"
#include "modules/event_builder/matcher.hpp"

namespace daqling {
namespace {

/// The sources of all inputs but decisions, on the fastest of their own clocks.
Stream describe_events(const Planner& planner) {
    Stream events{.content = Content::events};
    std::pair<bool, double> best_clock{false, 0};
    for (const auto& input : planner.inputs()) {
        if (input.stream.content == Content::decisions) {
            continue;
        }
        for (auto group : input.stream.groups) {
            std::erase_if(group.sources, [&](SourceId source) {
                return !input.sources.empty() && !std::ranges::binary_search(input.sources, source);
            });
            const auto is_same = [&](const SourceGroup& other) {
                return other.sources == group.sources && other.format == group.format;
            };
            if (std::ranges::none_of(events.groups, is_same)) {
                events.groups.push_back(std::move(group));
            }
        }
        const auto has_clock = [](const SourceGroup& group) { return !group.format.timestamp.empty(); };
        best_clock = std::max(best_clock, {std::ranges::any_of(input.stream.groups, has_clock), input.stream.clock_hz});
        events.learns_sources = events.learns_sources || (input.stream.learns_sources && input.sources.empty());
        events.max_payload = std::max(events.max_payload, input.stream.max_payload);
        events.delay = std::max(events.delay, input.stream.delay);
        events.longest_window = std::max(events.longest_window, input.stream.longest_window);
    }
    events.clock_hz = best_clock.second;
    events.max_payload = std::max(events.max_payload, largest_event_marker(events.most_sources()));
    return events;
}

void plan_by_decision(const BuilderSettings& settings, Planner& planner, Stream& events) {
    const InputSpec& trigger = planner.only_input_with(Content::decisions);
    if (planner.inputs().size() == 1) {
        planner.refuse("", "needs an input of answers");
    }
    for (const auto& input : planner.inputs()) {
        if (input.stream.content == Content::fragments) {
            planner.refuse("", R"(builds by decision, so it needs a latency_buffer between "{}" and itself)",
                           input.from);
        }
        if (&input != &trigger && input.stream.trigger != trigger.from) {
            planner.refuse("", R"(follows the decisions of "{}", but "{}" answers those of {})", trigger.from,
                           input.from,
                           input.stream.trigger.empty() ? "no trigger" : fmt::format(R"("{}")", input.stream.trigger));
        }
    }
    if (settings.window || !settings.offsets.offsets.empty()) {
        planner.refuse(settings.window ? "window" : "offsets",
                       "builds by decision, so the trigger says which times an event has");
    }
    events.trigger = trigger.from;
}

void plan_by_fragments(const BuilderSettings& settings, Planner& planner, Stream& events, Match match) {
    for (const auto& input : planner.inputs()) {
        if (input.stream.content != Content::fragments && input.stream.content != Content::events) {
            planner.refuse(
                "", R"(matches fragments or events, and cannot use the {} of "{}". For those, "match" by "decision")",
                name_of(input.stream.content), input.from);
        }
    }
    const auto known = events.sources();
    for (const auto& [source, offset] : settings.offsets.offsets) {
        if (!events.learns_sources && !std::ranges::binary_search(known, source)) {
            planner.refuse("offsets", R"(has "offsets" for source {}, which none of its inputs has)", source);
        }
    }
    planner.share_by_itself();
    if (match != Match::timestamp) {
        planner.match_by_sequence();
        return;
    }
    if (settings.timeout || std::ranges::any_of(planner.inputs(), &InputSpec::fed_live)) {
        planner.forbid_replicas(
            "by timestamp they number events by counting, and after a timeout they would disagree. Give them to the "
            "modules behind it");
    }
    planner.match_by_time();
    events.longest_window = saturating_add(settings.window.value_or(DataSpan{}).ticks(events.clock_hz), 1);
    const auto [lowest, highest] = settings.offsets.extremes(events.clock_hz);
    for (const auto input : planner.inputs_with(Content::fragments)) {
        const Stream& stream = planner.inputs()[input].stream;
        const double ticks =
            (static_cast<double>(highest) - static_cast<double>(lowest)) * stream.clock_hz / events.clock_hz;
        planner.hold(input, saturating_add(stream.delay, static_cast<Ticks>(std::min(ticks, 0x1p63))),
                     fmt::format(R"(Lower the "offsets" of "{}")", planner.name()));
    }
}

/// Joins what belongs together into events. It passes them on a record at a time, so one may be larger than any ring.
class EventBuilder : public Module {
public:
    using Settings = BuilderSettings;

    static void describe(Description<Settings>& module) {
        module.summary("Joins fragments into events: by their sequence, by their time, or by a trigger's decisions.");
        module.accepts({Content::fragments, Content::answers, Content::events, Content::decisions});
        module.needs_every_record();
        module
            .setting("match", &Settings::match,
                     R"(What makes fragments belong together. "auto": decisions if it has them, else the sequence.)")
            .one_of({"auto", "sequence", "timestamp", "decision"});
        module.setting("window", &Settings::window,
                       "By timestamp: an event takes all up to this long after its first fragment. By sequence: a "
                       "source whose time is further than this from the others' has slipped.");
        module
            .setting("timeout", &Settings::timeout,
                     "Let an event go without a source that has been quiet for this long. Without it: 2 s for sources "
                     "on the network while others go on, by sequence or timestamp; else no limit.")
            .at_least(1e-3);
        module
            .setting("min_sources", &Settings::min_sources,
                     "An event with this many sources is complete. Without it, an event needs all.")
            .at_least(1);
        module.setting("offsets", &Settings::offsets,
                       R"(Added to the times of some sources: {"7": 12, "8": "-25ns"}.)");
        module
            .setting("max_disorder", &Settings::max_disorder,
                     "By sequence: wait for a missing fragment until its source is this far ahead.")
            .at_most(1024);
    }

    static void plan(const Settings& settings, Planner& planner) {
        Stream events = describe_events(planner);
        if (const Match match = settings.match_with(!planner.inputs_with(Content::decisions).empty());
            match == Match::decision) {
            plan_by_decision(settings, planner, events);
        } else {
            plan_by_fragments(settings, planner, events, match);
        }
        for (const auto content : {Content::fragments, Content::answers, Content::events}) {
            planner.require_distinct_sources(content);
        }
        if (!events.learns_sources && settings.min_sources > events.sources().size()) {
            planner.refuse("min_sources", R"(has a "min_sources" of {}, but only {} sources)",
                           settings.min_sources.value_or(0), events.sources().size());
        }
        planner.set_output(std::move(events));
    }

    EventBuilder(const Settings& settings, Context& context) : way_{choose_way(settings, context)} {}

    Progress step(Context& /*context*/) override {
        return std::visit([](auto& way) { return way.step(); }, way_);
    }

private:
    using Way = std::variant<AnswerJoiner, Matcher>;

    static Way choose_way(const Settings& settings, Context& context) {
        const Match match = settings.match_with(!context.inputs_with(Content::decisions).empty());
        return match == Match::decision ? Way{std::in_place_type<AnswerJoiner>, settings, context}
                                        : Way{std::in_place_type<Matcher>, settings, context, match};
    }

    Way way_;
};

}  // namespace
}  // namespace daqling

DAQLING_MODULE(daqling::EventBuilder, "event_builder")
