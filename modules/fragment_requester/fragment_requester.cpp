#include "modules/fragment_requester/collector.hpp"
#include "modules/loss_tally/loss_tally.hpp"

namespace daqling {
namespace {

/// Adds to each event the fragments of its number that servers keep.
class FragmentRequester : public Processor {
public:
    using Settings = RequesterSettings;

    static void describe(Description<Settings>& module) {
        module.summary("Completes each event with fragments that it requests over UDP, and asks again if need be.");
        module.accepts({Content::events});
        module.needs_every_record();
        Settings::describe(module);
    }

    static void plan(const Settings& settings, Planner& planner) {
        Stream events = planner.merged();
        const auto requested = settings.sources();
        auto all = events.sources();
        all.insert(all.end(), requested.begin(), requested.end());
        std::ranges::sort(all);
        if (requested.empty()) {
            planner.refuse("servers", R"(needs at least one server in "servers")");
        }
        if (const auto twice = std::ranges::adjacent_find(all); twice != all.end()) {
            planner.refuse("servers", R"(would get source {} twice: from its input or from "servers")", *twice);
        }
        if (settings.largest_fragment() > largest_requested_bytes) {
            planner.refuse("format", "can request fragments of up to {} bytes, and its format has {}",
                           largest_requested_bytes, settings.largest_fragment());
        }
        if (!settings.format.timestamp.empty() && settings.format.clock_hz != events.clock_hz) {
            planner.refuse("format", "has a format with a clock of {} Hz, but its events count at {} Hz",
                           settings.format.clock_hz, events.clock_hz);
        }
        events.groups.push_back({settings.format, requested, requested});
        events.max_payload =
            std::max({events.max_payload, settings.largest_fragment(), largest_event_marker(events.most_sources())});
        planner.set_output(std::move(events));
    }

    FragmentRequester(const Settings& settings, Context& context)
        : context_{context},
          credits_{settings.credits},
          collector_{settings, context},
          events_{context.counter("events")},
          incomplete_{context.counter("incomplete")},
          with_loss_{context.loss_counter("with_loss", "events lack a fragment that it requested")},
          torn_{context.loss_counter("torn", "events were never closed by their producer, and were not passed on")} {}

    Progress step(Context& context) override {
        if (!has_ended_ && queue_.size() < credits_) {
            has_ended_ = Processor::step(context).state == Progress::State::done;
        }
        const Duration until_greeting = collector_.ask();
        // While it waits for answers it is deaf to its inputs, so it does that only briefly.
        const bool has_news = queue_.size() < credits_ && !std::ranges::all_of(context.inputs(), &Input::is_drained);
        collector_.listen(std::chrono::milliseconds{queue_.empty() || has_news ? 0 : 1});
        if (write_finished(context.output())) {
            return Progress::busy();
        }
        if (has_ended_ && queue_.empty()) {
            end_run();
            return Progress::done();
        }
        return Progress::idle(queue_.empty() ? until_greeting : Duration{});
    }

    void process(const Record& record, Output& output) override {
        if (open_ && record.kind == Kind::fragment && record.sequence != open_->number) {
            throw Error{
                R"(got event {} with a fragment of sequence {}, and would add another event's data. It needs events )"
                R"(that are built with "match": "sequence")",
                open_->number, record.sequence};
        }
        if (open_) {
            append(record, open_->records);
        } else if (!queue_.empty()) {
            append(record, queue_.back().following);
        } else {
            output.write(record);
        }
    }

    void mark(const Record& marker, Output& output) override {
        if (marker.kind == Kind::event_open) {
            torn_ += open_ ? 1 : 0;
            open_ = Event{.number = marker.sequence};
        }
        if (marker.kind != Kind::event_close) {
            process(marker, output);
        } else if (open_) {
            open_->closing = marker;
            open_->missing.assign(marker.items<Missing>().begin(), marker.items<Missing>().end());
            queue_.push_back(std::move(*open_));
            open_.reset();
            collector_.begin(marker.sequence);
            if (queue_.size() >= credits_) {
                std::ranges::for_each(context_.inputs(), &Input::end_batch);
            }
        }
    }

    void advance(Ticks watermark, Output& output) override {
        if (open_ || !queue_.empty()) {
            (open_ ? *open_ : queue_.back()).watermark = watermark;
        } else {
            output.watermark(watermark);
        }
    }

private:
    struct Event {
        std::uint64_t number = 0;
        std::vector<std::byte> records;  ///< As they came, from the opening on, without the closing.
        Header closing;
        std::vector<Missing> missing;
        std::vector<std::byte> following;  ///< The records between it and the next event.
        Ticks watermark = 0;               ///< Which follows those.
    };

    static void append(const Record& record, std::vector<std::byte>& records) {
        records.insert(records.end(), record.bytes().begin(), record.bytes().end());
    }

    static void write_all(std::span<const std::byte> records, Output& output) {
        for (; !records.empty(); records = records.subspan(Record::at(records.data()).bytes().size())) {
            output.write(Record::at(records.data()));
        }
    }

    /// Returns whether there were any.
    bool write_finished(Output& output) {
        const std::size_t before = queue_.size();
        while (const auto* collection = collector_.finished()) {
            Event& event = queue_.front();
            write_all(event.records, output);
            const std::size_t missing_before = event.missing.size();
            for (const auto& share : collection->shares) {
                if (share.absence) {
                    event.missing.push_back({share.header.source, *share.absence});
                    losses_.add(share.header.source);
                } else {
                    output.write(share.header, share.payload);
                }
            }
            std::ranges::sort(event.missing, {}, &Missing::source);
            output.close_event(event.closing.sequence, event.closing.timestamp, event.missing);
            ++events_;
            incomplete_ += event.missing.empty() ? 0 : 1;
            with_loss_ += event.missing.size() > missing_before ? 1 : 0;
            write_all(event.following, output);
            output.watermark(event.watermark);
            queue_.pop_front();
            collector_.forget_oldest();
        }
        return queue_.size() < before;
    }

    void end_run() {
        torn_ += open_ ? 1 : 0;
        collector_.finish();
        losses_.report(context_, events_.value());
    }

    Context& context_;
    std::size_t credits_;
    Collector collector_;
    std::optional<Event> open_;  ///< The one that is being read.
    std::deque<Event> queue_;    ///< Those that are being collected, as in `collector_`.
    bool has_ended_ = false;
    LossTally losses_;

    Counter events_;
    Counter incomplete_;
    Counter with_loss_;
    Counter torn_;
};

}  // namespace
}  // namespace daqling

DAQLING_MODULE(daqling::FragmentRequester, "fragment_requester")
