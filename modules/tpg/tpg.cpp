#include <algorithm>
#include <unordered_map>

#include "daqling_core/module/packet_processor.hpp"
#include "modules/tpg/channel_monitor.hpp"
#include "modules/tpg/source_search.hpp"

namespace daqling {
namespace {

constexpr Duration monitoring_period = std::chrono::seconds{1};

/// Finds hits in the packets of DUNE's WIBs.
class Tpg : public PacketProcessor {
public:
    using Settings = TpgSettings;

    static void describe(Description<Settings>& module) { Settings::describe(module); }
    static void plan(const Settings& settings, Planner& planner) { settings.plan(planner); }

    Tpg(const Settings& settings, Context& context)
        : PacketProcessor{context},
          settings_{settings},
          context_{context},
          hit_settings_{settings.hit_settings(context.output().stream().clock_hz)},
          layouts_{layouts_of(context.output().stream())},
          workers_(workers()),
          hit_count_{context.counter("hits")},
          duplicates_{context.counter("duplicates")},
          late_{context.loss_counter(
              "late", "frames came after their successors or with a corrupt time, and were not searched")},
          malformed_{context.loss_counter("malformed", "packets were not of a frame's length, and were not searched")},
          unmapped_{context.loss_counter(
              "unmapped", R"(frames came from sources that are not in the "channel_map", and were not searched)")},
          monitor_{settings, context} {
        if (settings.channel_map) {
            map_.emplace(*settings.channel_map);
        }
        for (const auto& input : context.inputs()) {
            inputs_delay_ = std::max(inputs_delay_, input.stream().delay);
        }
        context.log().info("finding hits with {}", hit_finder_instruction_set());
    }

    void process(std::size_t worker, std::span<const Packet> packets) override {
        Worker& own = workers_[worker];
        for (std::size_t index = 0; index < packets.size(); ++index) {
            const Packet& packet = packets[index];
            // In a ring, the next packet follows this one. A prefetch of anything else is harmless.
            const std::byte* next = index + 1 < packets.size() ? packets[index + 1].payload.data()
                                                               : packet.payload.data() + packet.payload.size();
            if (SourceSearch* source = search_for(packet, own)) {
                source->take(packet, next, own.findings);
            }
        }
    }

    void deliver(std::size_t worker, Output& output) override { write(workers_[worker].findings, output); }

    void advance(Ticks watermark, Output& output) override {
        Ticks earliest = watermark;
        for (SourceSearch* source : sources()) {
            if (source->holds_from() >= watermark) {
                continue;
            }
            if (output.stream().expects(source->id())) {
                source->end_before(watermark, own_findings_);
                write(own_findings_, output);
                earliest = std::min(earliest, source->holds_from());
            } else {
                // The reader's watermark does not wait for it, and so shows no hole in it.
                const Ticks own_delay = saturating_subtract(output.stream().delay, inputs_delay_);
                earliest =
                    std::min(earliest, std::max(source->holds_from(), saturating_subtract(watermark, own_delay)));
            }
        }
        output.watermark(earliest);
    }

    Progress tick(Output& /*output*/) override {
        if (context_.elapsed() >= next_look_) {
            next_look_ = context_.elapsed() + monitoring_period;
            update_monitor();
        }
        return Progress::idle();
    }

    void finish(Output& output) override {
        for (SourceSearch* source : sources()) {
            source->end_before(end_of_time, own_findings_);
            write(own_findings_, output);
        }
        update_monitor();
        monitor_.finish();
    }

private:
    struct alignas(128) Worker {
        /// Null for a source that is not in the map.
        std::unordered_map<SourceId, SourceSearch*> sources;
        Findings findings;
    };

    /// Counts the packet if there is none.
    SourceSearch* search_for(const Packet& packet, Worker& worker) {
        const SourceId id = packet.header.source;
        auto known = worker.sources.find(id);
        if (known == worker.sources.end()) {
            const auto layout = std::ranges::find(layouts_, packet.payload.size(), &wib::Layout::bytes);
            if (layout == layouts_.end()) {
                ++worker.findings.malformed;
                return nullptr;
            }
            known = worker.sources.emplace(id, find_or_add(id, **layout)).first;
        }
        worker.findings.unmapped += known->second == nullptr ? 1 : 0;
        return known->second;
    }

    SourceSearch* find_or_add(SourceId id, const wib::Layout& layout) {
        const std::scoped_lock lock{registry_mutex_};
        const auto [place, is_new] = registry_.try_emplace(id);
        if (is_new) {
            if (auto channels = settings_.channels_of(id, layout, map_); !channels.empty()) {
                place->second = std::make_unique<SourceSearch>(id, layout, hit_settings_, std::move(channels));
            }
            newcomers_.push_back(id);
            has_newcomers_ = true;
        }
        return place->second.get();
    }

    /// Those that have had a packet.
    const std::vector<SourceSearch*>& sources() {
        if (has_newcomers_) {
            const std::scoped_lock lock{registry_mutex_};
            has_newcomers_ = false;
            std::ranges::sort(newcomers_);
            for (const SourceId id : std::exchange(newcomers_, {})) {
                if (const auto& source = registry_.at(id)) {
                    sources_.push_back(source.get());
                } else {
                    context_.raise_alarm("unmapped source",
                                         fmt::format(R"(source {} is not in the "channel_map")", id));
                }
            }
        }
        return sources_;
    }

    void write(Findings& findings, Output& output) {
        std::size_t done = 0;
        for (const auto& [source, sequence, earliest, end] : findings.batches) {
            while (done < end) {
                const auto hits = std::span{findings.hits}.subspan(done, std::min(end - done, most_hits_in_a_record));
                output.write({.kind = Kind::hits, .source = source->id(), .sequence = sequence, .timestamp = earliest},
                             std::as_bytes(hits));
                done += hits.size();
            }
            source->note_written();
        }
        hit_count_ += done;
        findings.hits.clear();
        findings.batches.clear();
        duplicates_ += std::exchange(findings.duplicates, 0);
        late_ += std::exchange(findings.late, 0);
        malformed_ += std::exchange(findings.malformed, 0);
        unmapped_ += std::exchange(findings.unmapped, 0);
    }

    void update_monitor() {
        for (SourceSearch* source : sources()) {
            if (const auto totals = source->totals()) {
                monitor_.update(source->id(), source->channels(), *totals);
            }
        }
    }

    Settings settings_;
    Context& context_;
    HitSettings hit_settings_;
    std::vector<const wib::Layout*> layouts_;
    std::optional<ChannelMap> map_;
    std::vector<Worker> workers_;
    Ticks inputs_delay_ = 0;

    std::mutex registry_mutex_;
    std::unordered_map<SourceId, std::unique_ptr<SourceSearch>> registry_;
    std::vector<SourceId> newcomers_;
    std::atomic<bool> has_newcomers_ = false;

    std::vector<SourceSearch*> sources_;
    Findings own_findings_;
    Counter hit_count_;
    Counter duplicates_;
    Counter late_;
    Counter malformed_;
    Counter unmapped_;
    ChannelMonitor monitor_;
    Duration next_look_ = monitoring_period;
};

}  // namespace
}  // namespace daqling

DAQLING_MODULE(daqling::Tpg, "tpg")
