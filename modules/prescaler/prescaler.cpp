#include <algorithm>
#include <unordered_map>

#include "daqling_core/module/module.hpp"
#include "modules/trigger_window/decision_gate.hpp"

namespace daqling {
namespace {

/// Passes on one in every `factor` of the fragments, hits, decisions or events of its inputs.
class Prescaler : public Gated<Processor> {
public:
    struct Settings : GateSettings {
        std::uint32_t factor = 10;
    };

    static void describe(Description<Settings>& module) {
        module.summary("Passes on one fragment, hit, decision or event in every few.");
        module.accepts({Content::fragments, Content::hits, Content::decisions, Content::events});
        module.setting("factor", &Settings::factor, "Keep one in this many.").at_least(1);
        GateSettings::describe(module);
        describe_commands(module);
    }

    static void plan(const Settings& settings, Planner& planner) {
        const Stream stream = planner.merged();
        const auto is_of_first = [&first = planner.inputs().front()](const InputSpec& input) {
            return &input == &first || (!input.replica_of.empty() && input.replica_of == first.replica_of);
        };
        if (stream.content == Content::fragments || stream.content == Content::hits) {
            planner.require_distinct_sources(stream.content);
        } else if (!std::ranges::all_of(planner.inputs(), is_of_first)) {
            planner.refuse("", "takes only one input of {}. {}", name_of(stream.content),
                           stream.content == Content::events ? "Give each a prescaler of its own"
                                                             : "Put a trigger_merger before it");
        }
        if (stream.content != Content::decisions &&
            (settings.credits || settings.when_busy != "wait" || settings.min_distance.ticks(stream.clock_hz) > 0)) {
            planner.refuse("", R"(takes {}, and "credits", "when_busy" and "min_distance" are only for decisions)",
                           name_of(stream.content));
        }
    }

    Prescaler(const Settings& settings, Context& context)
        : factor_{settings.factor},
          content_{context.output().stream().content},
          rejected_{context.counter("rejected")} {
        if (content_ == Content::decisions) {
            gate_.emplace(settings, context, DecisionGate::Role::relays);
        }
    }

    Progress step(Context& context) override {
        const Progress progress = Processor::step(context);
        return gate_ ? gate_->end_step(progress) : progress;
    }

    void process(const Record& record, Output& output) override {
        if (content_ == Content::fragments) {
            thin_fragments(record, output);
        } else if (content_ == Content::hits) {
            thin_hits(record, output);
        } else if (content_ == Content::events) {
            pass_with_event(record, output);
        } else if (keeps(record.sequence)) {
            gate().offer(record.timestamp, record.source, record.payload());
        }
    }

    void mark(const Record& marker, Output& output) override {
        if (content_ == Content::fragments && factor_ > 1 && marker.kind == Kind::absence &&
            marker.as<Absence>() == Absence::lost) {
            return;  // What was lost may be only what it would have left out.
        }
        if (marker.kind == Kind::event_open) {
            skips_event_ = !keeps(marker.sequence);
        }
        pass_with_event(marker, output);
        if (marker.kind == Kind::event_close) {
            skips_event_ = false;
        }
    }

    void advance(Ticks watermark, Output& output) override {
        if (gate_) {
            gate_->reach(watermark);
            gate_->promise(watermark);
        } else {
            output.watermark(watermark);
        }
    }

private:
    DecisionGate& gate() override {
        if (!gate_) {
            throw Error{"it takes {}, and only decisions can be vetoed", name_of(content_)};
        }
        return *gate_;
    }

    /// Counts what it does not keep.
    bool keeps(std::uint64_t number) {
        const bool kept = number % factor_ == 0;
        rejected_ += kept ? 0 : 1;
        return kept;
    }

    void pass_with_event(const Record& record, Output& output) const {
        if (!skips_event_) {
            output.write(record);
        }
    }

    /// Says why each gap is there, so that a buffer tells what is left out from what was lost.
    void thin_fragments(const Record& fragment, Output& output) {
        const bool in_order = factor_ > 1 && !fragment.has(flag::duplicate | flag::reordered | flag::mistimed);
        if (in_order) {
            const std::uint64_t group = fragment.sequence / factor_;
            const auto [last, is_first] = sources_.try_emplace(fragment.source, group);
            const std::uint64_t due = group - std::exchange(last->second, group);
            if (due > (fragment.sequence % factor_ == 0 ? 1 : 0)) {
                output.absence(fragment.source, fragment.timestamp, Absence::lost);
            }
        }
        if (!keeps(fragment.sequence)) {
            return;
        }
        const auto [newest, is_first] = newest_kept_.try_emplace(fragment.source, fragment.sequence);
        const bool moves_on = factor_ > 1 && !fragment.has(flag::duplicate | flag::mistimed) &&
                              (is_first || fragment.sequence > newest->second);
        if (moves_on && !in_order && fragment.sequence == newest->second + factor_) {
            output.absence(fragment.source, fragment.timestamp, Absence::prescaled);  // It was not lost after all.
        }
        output.write(fragment);
        if (moves_on) {
            newest->second = fragment.sequence;
            output.absence(fragment.source, fragment.end(), Absence::prescaled);
        }
    }

    void thin_hits(const Record& record, Output& output) {
        hits_.clear();
        for (const auto& hit : record.items<Hit>()) {
            if (keeps(sources_[hit.source]++)) {
                hits_.push_back(hit);
            }
        }
        if (!hits_.empty()) {
            Header header = record;
            header.timestamp = std::ranges::min(hits_, {}, &Hit::time_start).time_start;
            header.span = static_cast<std::uint32_t>(
                saturating_subtract(record.span, saturating_subtract(header.timestamp, record.timestamp)));
            output.write(header, std::as_bytes(std::span{hits_}));
        }
    }

    std::uint32_t factor_;
    Content content_;
    Counter rejected_;
    std::optional<DecisionGate> gate_;
    bool skips_event_ = false;
    /// For each source: the latest sequence of its fragments over `factor`, or the number of its hits.
    std::unordered_map<SourceId, std::uint64_t> sources_;
    std::unordered_map<SourceId, std::uint64_t> newest_kept_;
    std::vector<Hit> hits_;
};

}  // namespace
}  // namespace daqling

DAQLING_MODULE(daqling::Prescaler, "prescaler")
