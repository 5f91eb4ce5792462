#include <algorithm>
#include <map>

#include "daqling_core/module/module.hpp"
#include "modules/tpg/hit_finder.hpp"

namespace daqling {
namespace {

/// Finds hits in WIBEth frames.
class Tpg : public Processor {
public:
    struct Settings : HitSettings {
        std::string filter_name = "none";
    };

    static void describe(Description<Settings>& module) {
        module.summary("Finds hits (trigger primitives) in WIBEth frames.");
        module.accepts({Content::fragments});
        module
            .setting("threshold", &Settings::threshold,
                     "A hit is a run of samples that are above this after the filter.")
            .at_least(0);
        module.setting("filter", &Settings::filter_name, "What is done to a sample once its pedestal is subtracted.")
            .one_of({"none", "running_sum", "abs_running_sum"});
        module
            .setting("pedestal_start", &Settings::pedestal_start,
                     R"(Where every pedestal starts. "median" is that of the channel's first 64 samples.)")
            .at_least(0)
            .or_word("median");
        module
            .setting(
                "accumulator_limit", &Settings::accumulator_limit,
                "The pedestal moves by 1 when the samples on one side of it outnumber the others by more than this.")
            .at_least(0)
            .at_most(32766);
        module.setting("memory", &Settings::memory, "For the running sums: the tenths of the last sum that are kept.");
        module.setting("scale", &Settings::scale, "For the running sums: the tenths of the new sample that are added.");
    }

    static void plan(const Settings& /*settings*/, Planner& planner) {
        // A hit is known only when it ends, so it holds the watermark back for as long as it may last.
        constexpr Ticks look_ahead = longest_hit * wibeth::ticks_per_sample + wibeth::ticks_per_frame;
        for (std::size_t index = 0; index < planner.inputs().size(); ++index) {
            planner.hold(index, look_ahead, "");
        }
        planner.require_format("wibeth");
        planner.require_distinct_sources(Content::fragments);
        Stream hits = planner.merged();
        hits.content = Content::hits;
        hits.max_payload = HitFinder::max_hits_per_frame * sizeof(Hit);
        // The volume stays that of the frames. Hits can take nine times as much, but only if nothing is left but noise.
        hits.ticks_per_sample = wibeth::ticks_per_sample;
        hits.delay += look_ahead;
        planner.set_output(std::move(hits));
    }

    Tpg(const Settings& settings, Context& context)
        : settings_{settings},
          hit_count_{context.counter("hits")},
          duplicates_{context.counter("duplicates")},
          late_{context.loss_counter(
              "late", "frames came after their successors or with a corrupt time, and were not searched")},
          malformed_{context.loss_counter("malformed", "packets were not of a frame's length, and were not searched")} {
        if (settings.filter_name != "none") {
            settings_.filter =
                settings.filter_name == "running_sum" ? HitFilter::running_sum : HitFilter::abs_running_sum;
        }
        context.log().info("finding hits with {}", filter_instruction_set());
    }

    void process(const Record& frame, Output& output) override {
        if (frame.size != wibeth::frame_bytes) {
            ++malformed_;
            return;
        }
        SourceState& source = sources_.try_emplace(frame.source, settings_, frame.source).first->second;
        if (frame.has(flag::duplicate)) {
            ++duplicates_;
            return;
        }
        if (frame.sequence < source.next_sequence || frame.has(flag::mistimed)) {
            ++late_;
            return;
        }
        if (frame.sequence != source.next_sequence || frame.has(flag::resync)) {
            interrupt(source, output);
        }
        source.next_sequence = frame.sequence + 1;
        source.next_time = frame.timestamp + wibeth::ticks_per_frame;
        source.finder.process(frame.payload().first<wibeth::frame_bytes>(), frame.timestamp, hits_);
        write_hits(source, output);
    }

    void advance(Ticks watermark, Output& output) override {
        Ticks earliest = watermark;
        for (auto& [id, source] : sources_) {
            const Ticks open = source.finder.earliest_open();
            if (open != end_of_time && watermark > source.next_time + jitter_allowed(wibeth::ticks_per_frame)) {
                interrupt(source, output);  // Its next frame can no longer come, so this is a hole.
            } else {
                earliest = std::min(earliest, open);
            }
        }
        output.watermark(earliest);
    }

    void finish(Output& output) override {
        for (auto& [id, source] : sources_) {
            interrupt(source, output);
        }
    }

private:
    struct SourceState {
        SourceState(const HitSettings& settings, SourceId id) : finder{settings, id} {}

        HitFinder finder;
        std::uint64_t next_sequence = 0;
        Ticks next_time = 0;
    };

    void interrupt(SourceState& source, Output& output) {
        source.finder.interrupt(hits_);
        write_hits(source, output);
    }

    void write_hits(const SourceState& source, Output& output) {
        if (hits_.empty()) {
            return;
        }
        const Hit& first = *std::ranges::min_element(hits_, {}, &Hit::time_start);
        output.write({.kind = Kind::hits,
                      .source = first.source,
                      .sequence = source.next_sequence - 1,
                      .timestamp = first.time_start},
                     std::as_bytes(std::span{hits_}));
        hit_count_ += hits_.size();
        hits_.clear();
    }

    HitSettings settings_;
    std::map<SourceId, SourceState> sources_;
    std::vector<Hit> hits_;
    Counter hit_count_;
    Counter duplicates_;
    Counter late_;
    Counter malformed_;
};

}  // namespace
}  // namespace daqling

DAQLING_MODULE(daqling::Tpg, "tpg")
