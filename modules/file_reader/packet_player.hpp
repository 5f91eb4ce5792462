#pragma once

#include <algorithm>
#include <queue>
#include <set>

#include "daqling_core/module/module.hpp"
#include "modules/file_reader/play_settings.hpp"
#include "modules/file_reader/silence_watch.hpp"
#include "modules/file_reader/source_queues.hpp"

namespace daqling {

/// Plays a file's packets, with its sources merged by time, or by sequence if only that is matched.
class PacketPlayer : public Source {
public:
    using Settings = PlaySettings;

    static void plan(const Settings& settings, Packets& file, Planner& planner) {
        const PacketFormat& format = file.format();
        check_format(format, planner);
        const Survey survey = Survey::of(file, settings.repeat > 1);
        std::set<std::uint64_t> ids{settings.sources.ids.begin(), settings.sources.ids.end()};
        for (const auto& [id, extent] : survey.sources) {
            ids.insert(id);
        }
        if (ids.size() > max_sources) {
            planner.refuse("sources", "has more than {} sources", max_sources);
        }
        SourceGroup group{format, {}};
        for (const auto id : ids) {
            if (id + settings.source_offset > std::numeric_limits<SourceId>::max()) {
                planner.refuse("source_offset", R"(has a "source_offset" that takes source {} past 32 bits)", id);
            }
            group.sources.push_back(static_cast<SourceId>(id + settings.source_offset));
        }
        if (!settings.sources.ids.empty()) {
            for (auto& id : group.expected.emplace(settings.sources.ids)) {
                id += settings.source_offset;
            }
        }
        planner.set_output({.clock_hz = format.clock_hz,
                            .groups = {std::move(group)},
                            .max_payload = survey.largest_packet,
                            .volume = survey.volume});
        planner.set_findings(survey.write());
        planner.set_finite();
    }

    PacketPlayer(const Settings& settings, std::unique_ptr<Packets> file, Context& context)
        : context_{context},
          settings_{settings},
          file_{std::move(file)},
          survey_{Survey::read(context.findings())},
          max_lag_{settings.max_lag.ticks(file_->format().clock_hz)},
          by_sequence_{context.matched_by_sequence() && !context.matched_by_time()},
          silence_{by_sequence_ || settings.sparse ? end_of_time : max_lag_},
          malformed_{context.loss_counter("malformed",
                                          "malformed: cut short, or with a counter or time that fits no neighbour")} {
        context.counter("dropped");
        if (file_->size() != survey_.file_bytes) {
            throw Error{"{} has changed since the topology was checked", settings.path.string()};
        }
        for (const auto& [id, extent] : survey_.sources) {
            const bool expected = std::ranges::binary_search(settings.sources.ids, id);
            feeds_.push_back({id + settings.source_offset, context.add_source(id + settings.source_offset), expected});
        }
    }

    Progress generate(Output& output) override {
        if (turns_.empty() && !begin_pass(output)) {
            return Progress::done();
        }
        for (std::uint64_t bytes = 0; bytes < bytes_between_watermarks && !turns_.empty();) {
            const auto [time, source] = turns_.top();
            turns_.pop();
            silence_.observe(time, [&](const SilenceWatch::Gap& gap) { declare_silent(gap, output); });
            bytes += write_next(source, output);
            line_up(source, output);
        }
        state_watermark(output);
        return Progress::busy();
    }

    /// A stop does not leave as lost a packet that is only out of order.
    void finish(Output& output) override {
        for (std::size_t source = 0; queues_ && source < feeds_.size(); ++source) {
            while (queues_->front(source) != nullptr &&
                   queues_->fills_gap_before(source, feeds_[source].highest_sequence)) {
                write_next(source, output);
            }
            if (const Feed& feed = feeds_[source]; !feed.absent) {
                output.absence(feed.id, feed.end.value_or(0), Absence::ended);
            }
        }
    }

private:
    struct Feed {
        SourceId id;
        SourceCounters account;
        bool expected;
        bool absent = false;  ///< The stream has been told why nothing follows its latest packet.
        bool was_silent = false;
        std::optional<Ticks> end;  ///< Of its latest packet.
        Ticks next_time = 0;
        std::optional<std::uint64_t> rank_shift;
        // Of this pass, as the file has them:
        std::uint64_t packets = 0;
        std::uint64_t lowest_sequence = std::numeric_limits<std::uint64_t>::max();
        std::uint64_t highest_sequence = 0;
        std::uint64_t sequence_shift = 0;
    };

    static void check_format(const PacketFormat& format, const Planner& planner) {
        if (!format.fixed_size && format.size.empty()) {
            planner.refuse("format", R"(needs a "size" in its "format", to cut the file into packets)");
        }
    }

    void state_watermark(Output& output) const {
        if (!turns_.empty()) {
            output.watermark(by_sequence_ ? std::ranges::min(feeds_, {}, &Feed::next_time).next_time
                                          : turns_.top().first);
        }
    }

    /// A packet's place in a merge by sequence, where sources may have begun on either side of a wrap.
    std::uint64_t rank_of(Feed& feed, std::uint64_t sequence) {
        if (!feed.rank_shift) {
            constexpr std::uint64_t middle = std::uint64_t{1} << 63U;
            const std::uint64_t range = range_of(file_->format().sequence) / file_->format().sequence_step;
            const std::uint64_t first = first_sequence_.emplace(first_sequence_.value_or(sequence));
            feed.rank_shift = middle + static_cast<std::uint64_t>(shortest_way(first, sequence, range)) - sequence;
        }
        return sequence + feed.sequence_shift + *feed.rank_shift;
    }

    /// Returns false if there is no further pass.
    bool begin_pass(Output& output) {
        if (passes_ == 0) {
            report_gaps_in_file(output);
        } else if (passes_ == settings_.repeat || feeds_.empty()) {
            return false;
        } else {
            run_on();
        }
        ++passes_;
        malformed_ += survey_.whole_bytes < survey_.file_bytes ? 1 : 0;
        queues_ = std::make_unique<SourceQueues>(*file_, survey_, max_lag_, malformed_);
        for (std::size_t source = 0; source < feeds_.size(); ++source) {
            line_up(source, output);
        }
        for (std::size_t source = 0; passes_ == 1 && source < feeds_.size(); ++source) {
            if (feeds_[source].expected) {
                silence_.expect({{turns_.top().first, feeds_[source].next_time}, source});
            }
        }
        state_watermark(output);
        return true;
    }

    void report_gaps_in_file(Output& output) {
        if (survey_.whole_bytes < survey_.file_bytes) {
            context_.report(Effect::loss, fmt::format("the last {} bytes of {}, from byte {} on, are no whole packet",
                                                      survey_.file_bytes - survey_.whole_bytes, settings_.path.string(),
                                                      survey_.whole_bytes));
        }
        const auto is_stray = [&](const Feed& feed) { return !feed.expected && !settings_.sources.ids.empty(); };
        if (const auto strays = std::ranges::count_if(feeds_, is_stray); strays > 0) {
            context_.report(Effect::none, fmt::format(R"(sources that are not in "sources": {}, the first of them {})",
                                                      strays, std::ranges::find_if(feeds_, is_stray)->id));
        }
        for (const auto id : settings_.sources.ids) {
            if (!survey_.sources.contains(id)) {
                context_.add_source(id + settings_.source_offset);
                if (settings_.sparse) {
                    output.absence(id + settings_.source_offset, 0, Absence::ended);
                    continue;
                }
                output.absence(id + settings_.source_offset, 0, Absence::silent);
                context_.report(Effect::loss,
                                fmt::format("source {} is expected, but silent: the file has nothing of it",
                                            id + settings_.source_offset));
            }
        }
    }

    /// Makes the next pass begin where this one ended.
    void run_on() {
        std::uint64_t most_packets = 0;
        for (auto& feed : feeds_) {
            most_packets = std::max(most_packets, std::exchange(feed.packets, 0));
            feed.sequence_shift += std::exchange(feed.highest_sequence, 0) - feed.lowest_sequence + 1;
        }
        const Ticks length = saturating_subtract(latest_, earliest_);
        const Ticks mean_step = std::max<Ticks>(1, length / std::max<std::uint64_t>(1, most_packets - 1));
        time_shift_ += length + (file_->format().span > 0 ? file_->format().span : mean_step);
    }

    /// Gives the source its turn in the merge, and says what lies between its last packet and its next.
    void line_up(std::size_t source, Output& output) {
        Feed& feed = feeds_[source];
        const auto* packet = queues_->front(source);
        std::optional<Absence> absence;
        if (packet == nullptr) {
            // Between passes, instants simply go on. Spans may leave a hole.
            if (file_->ends_in_loss(feed.id - settings_.source_offset)) {
                absence = Absence::lost;
            } else if (passes_ == settings_.repeat || file_->format().span > 0) {
                absence = passes_ == settings_.repeat ? Absence::ended : Absence::resync;
            }
            feed.next_time = end_of_time;
        } else {
            if (packet->placement.lost > 0 || (packet->placement.flags & flag::resync) != 0) {
                absence = packet->placement.lost > 0 ? Absence::lost : Absence::resync;
            }
            feed.next_time = queues_->earliest_ahead(source) + time_shift_;
            turns_.emplace(by_sequence_ ? rank_of(feed, packet->placement.sequence) : feed.next_time, source);
        }
        // Between passes, the next time is not known yet.
        if (feed.expected && feed.end && (packet != nullptr || passes_ == settings_.repeat)) {
            silence_.expect({{*feed.end, feed.next_time}, source});
        }
        if (absence) {
            feed.absent = true;
            output.absence(feed.id, feed.end.value_or(0), *absence);
        }
    }

    /// Returns the bytes that it took in the ring.
    std::size_t write_next(std::size_t source, Output& output) {
        Feed& feed = feeds_[source];
        auto [offset, size, placement] = *queues_->front(source);
        queues_->pop(source);
        if (placement.time_went_back && context_.matched_by_time()) {
            throw Error{"the time of source {} jumps back to {}, {} of {}, and this topology matches by time", feed.id,
                        placement.timestamp, file_->place(offset), settings_.path.string()};
        }
        Header header{.size = size,
                      .source = feed.id,
                      .span = file_->format().span,
                      .sequence = placement.sequence + feed.sequence_shift,
                      .timestamp = placement.timestamp + time_shift_};
        if (feed.packets++ == 0 && feed.end && header.span > 0 && feed.next_time != *feed.end) {
            placement.flags |= flag::resync;  // This source does not cover the whole length of the file.
        }
        header.flags = placement.flags;
        file_->read(offset, output.reserve(size));
        output.commit(header);

        feed.account.count(placement);
        feed.absent = false;
        feed.lowest_sequence = std::min(feed.lowest_sequence, placement.sequence);
        feed.highest_sequence = std::max(feed.highest_sequence, placement.sequence);
        if (!header.has(flag::mistimed)) {
            feed.end = std::max(feed.end.value_or(0), header.end());
            earliest_ = std::min(earliest_, placement.timestamp);
            latest_ = std::max(latest_, placement.timestamp);
        }
        return record_stride(size);
    }

    void declare_silent(const SilenceWatch::Gap& gap, Output& output) {
        Feed& feed = feeds_[gap.source];
        feed.absent = true;
        output.absence(feed.id, gap.time.begin, Absence::silent);
        if (!std::exchange(feed.was_silent, true)) {
            context_.report(Effect::loss, fmt::format(R"(source {} was silent for more than "max_lag", from time {})",
                                                      feed.id, gap.time.begin));
        }
    }

    using Turn = std::pair<Ticks, std::size_t>;

    Context& context_;
    Settings settings_;
    std::unique_ptr<Packets> file_;
    Survey survey_;
    Ticks max_lag_;
    bool by_sequence_;
    std::optional<std::uint64_t> first_sequence_;
    SilenceWatch silence_;
    Counter malformed_;
    std::vector<Feed> feeds_;
    std::unique_ptr<SourceQueues> queues_;
    std::priority_queue<Turn, std::vector<Turn>, std::greater<>> turns_;
    std::uint64_t passes_ = 0;
    Ticks earliest_ = end_of_time;  ///< As the file has it.
    Ticks latest_ = 0;              ///< As the file has it.
    Ticks time_shift_ = 0;
};

}  // namespace daqling
