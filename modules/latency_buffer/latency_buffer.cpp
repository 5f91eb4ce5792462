#include <algorithm>
#include <cmath>

#include "daqling_core/module/module.hpp"
#include "modules/latency_buffer/held_fragments.hpp"
#include "modules/latency_buffer/held_hits.hpp"

namespace daqling {
namespace {

/// After writing this much, a step ends, so that rings are released and commands are heard.
constexpr std::size_t bytes_per_step = 4U << 20U;

/// Fragments, then hits.
template <typename Owner>
auto data_inputs(Owner& owner) {
    auto inputs = owner.inputs_with(Content::fragments);
    std::ranges::copy(owner.inputs_with(Content::hits), std::back_inserter(inputs));
    return inputs;
}

/// Answers each decision with the fragments and hits that overlap its window. They wait in their own rings.
class LatencyBuffer : public Module {
public:
    struct Settings {
        Size capacity;
    };

    static void describe(Description<Settings>& module) {
        module.summary(
            "Keeps fragments and hits until the trigger has decided, and answers each decision with those in its "
            "window.");
        module.accepts({Content::fragments, Content::hits, Content::decisions});
        module.needs_every_record();
        module.setting(
            "capacity", &Settings::capacity,
            "Keep room for at least this much of each input. The plan always leaves what the trigger needs.");
    }

    static void plan(const Settings& settings, Planner& planner) {
        const InputSpec& trigger = planner.only_input_with(Content::decisions);
        const auto inputs = data_inputs(planner);
        if (inputs.empty()) {
            planner.refuse("", "needs an input of fragments or hits");
        }
        Stream answers = planner.merged(inputs);
        planner.require_distinct_sources(Content::fragments);
        planner.require_distinct_sources(Content::hits);
        if (answers.clock_hz != trigger.stream.clock_hz) {
            planner.refuse("", R"(has data with a clock of {} Hz, but the decisions of "{}" count at {} Hz)",
                           answers.clock_hz, trigger.from, trigger.stream.clock_hz);
        }
        // An answer leaves as its slowest input comes. Only what the next window may share with it has to stay.
        const Ticks wait = saturating_add(std::max(trigger.stream.delay, answers.delay),
                                          std::min(trigger.stream.longest_window, trigger.stream.longest_overlap));
        for (const auto input : inputs) {
            // A hit stays until it has ended, and lasts no longer than it can delay its stream.
            const Stream& stream = planner.inputs()[input].stream;
            planner.hold(input, saturating_add(wait, stream.content == Content::hits ? stream.delay : 0),
                         fmt::format(R"(Shorten the spans of "{}")", trigger.from));
            planner.demand(
                {input, settings.capacity.bytes, fmt::format(R"(Lower "capacity" of "{}")", planner.name())});
        }
        answers.content = Content::answers;
        answers.trigger = trigger.from;
        answers.volume = {};
        answers.max_payload = std::max(answers.max_payload, largest_event_marker(answers.most_sources()));
        planner.set_output(std::move(answers));
        planner.match_by_time();
        planner.show_every_replica(Content::decisions);
    }

    LatencyBuffer(const Settings& /*settings*/, Context& context)
        : decisions_{*context.inputs_with(Content::decisions).front()},
          output_{context.output()},
          quiet_{context, data_inputs(context)},
          turns_{data_inputs(context)},
          answered_{context.counter("answers")},
          too_old_{context.counter("too_old", Effect::irreproducible,
                                   "decisions asked for data that had been given up, and got what was left")},
          held_ns_{context.counter("held_ns")},
          most_held_ns_{context.counter("most_held_ns")},
          capacity_ns_{context.counter("capacity_ns")} {
        quiet_.consult(decisions_);
        bool has_live_fragments = false;
        std::vector<const HeldFragments*> fragments;
        for (auto* input : context.inputs_with(Content::fragments)) {
            auto stream = std::make_unique<HeldFragments>(*input, context);
            fragments.push_back(stream.get());
            streams_.push_back(std::move(stream));
            has_live_fragments = has_live_fragments || input->stream().live;
        }
        const auto has_fragments = [fragments](SourceId id) {
            return std::ranges::any_of(fragments, [&](const auto* stream) { return stream->has_source(id); });
        };
        for (auto* input : context.inputs_with(Content::hits)) {
            // A hit finder that waits for room would make its live reader drop.
            const bool evicts = input->stream().live || (has_live_fragments && input->is_fed_live());
            streams_.push_back(std::make_unique<HeldHits>(*input, evicts, has_fragments, context));
        }
        nexts_.resize(streams_.size());
        answer_for_the_missed();
    }

    Progress step(Context& /*context*/) override {
        quiet_.update();
        follow_decisions();
        for (std::size_t index = 0; index < streams_.size(); ++index) {
            streams_[index]->set_silent(quiet_.is_silent(index));
            streams_[index]->read(decisions_.watermark(), turns_, index);
        }
        written_ = 0;
        is_cut_short_ = false;
        while (decision_ && write_answer()) {
            close_answer();
            follow_decisions();
        }
        for (auto& stream : streams_) {
            stream->release(decisions_.watermark());
        }
        measure_depth();
        if (decision_) {
            return is_cut_short_ ? Progress::busy() : Progress::idle();
        }
        const bool all_ended = decisions_.ended() && std::ranges::all_of(streams_, &HeldStream::ended);
        return all_ended ? Progress::done() : Progress::idle();
    }

private:
    using Next = HeldStream::Next;

    /// After a restart, builders wait for the decisions that have passed, and the trigger may wait for the builders.
    /// An empty answer to the last of them tells that none is coming.
    void answer_for_the_missed() {
        const std::uint64_t passed = decisions_.records_passed();
        if (passed <= output_.first_event()) {
            return;
        }
        for (const auto source : output_.stream().sources()) {
            missing_.push_back({source, Absence::no_answer});
        }
        const Ticks time = decisions_.stated_watermark();
        output_.open_event(passed - 1, time, {{time, time}, passed - 1});
        output_.close_event(passed - 1, time, missing_);
    }

    /// Opens the next answer, if none is open. It reads on up to the decision after that, for the watermarks.
    void follow_decisions() {
        while (const Record* record = decisions_.peek()) {
            if (record->kind == Kind::decision) {
                if (decision_) {
                    return;
                }
                open_answer(*record);
            }
            decisions_.pop(*record);
        }
    }

    void open_answer(const Record& decision) {
        const auto window = decision.as<Window>();
        decision_ = decision;
        output_.open_event(decision.sequence, decision.timestamp,
                           {window, decision.sequence, decision.as<Decision>().fired});
        for (auto& stream : streams_) {
            stream->open(window);
        }
    }

    /// Merges the inputs' shares by time, so that none waits in its ring for all of another, and the order does not
    /// depend on which is quicker. Returns whether all is written.
    bool write_answer() {
        std::ranges::transform(streams_, nexts_.begin(), [](auto& stream) { return stream->next(); });
        while (!has_written_enough()) {
            const auto first = std::ranges::min_element(
                nexts_, {}, [](const Next& next) { return std::pair{next.state == Next::State::none, next.time}; });
            if (first->state != Next::State::ready) {
                return first->state == Next::State::none;
            }
            HeldStream& stream = *streams_[static_cast<std::size_t>(first - nexts_.begin())];
            written_ += stream.write_next(output_);
            *first = stream.next();
        }
        is_cut_short_ = true;
        return false;
    }

    /// It frees what it can before it waits for room: the builder may be waiting for another reader of its rings.
    bool has_written_enough() {
        return written_ >= bytes_per_step || (written_ > 0 && !output_.has_room(output_.stream().max_payload));
    }

    void close_answer() {
        const Header decision = std::exchange(decision_, std::nullopt).value_or(Header{});
        too_old_ += std::ranges::any_of(streams_, &HeldStream::has_given_up) ? 1 : 0;
        missing_.clear();
        for (auto& stream : streams_) {
            stream->close(missing_);
        }
        // Each source once, with its gravest reason.
        std::ranges::sort(missing_, [](const Missing& a, const Missing& b) {
            return std::tie(a.source, b.reason) < std::tie(b.source, a.reason);
        });
        missing_.erase(std::ranges::unique(missing_, {}, &Missing::source).begin(), missing_.end());
        output_.close_event(decision.sequence, decision.timestamp, missing_);
        written_ += 2 * sizeof(Header);
        ++answered_;
    }

    void measure_depth() {
        const auto in_ns = [&](double ticks) {
            return static_cast<std::uint64_t>(std::min(std::round(ticks * 1e9 / output_.stream().clock_hz), 0x1p62));
        };
        Ticks held = 0;
        std::optional<double> capacity;
        for (const auto& stream : streams_) {
            held = std::max(held, stream->held());
            if (const auto ticks = stream->capacity()) {
                capacity = std::min(capacity.value_or(*ticks), *ticks);
            }
        }
        held_ns_.set(in_ns(static_cast<double>(held)));
        most_held_ns_.set(std::max(most_held_ns_.value(), held_ns_.value()));
        capacity_ns_.set(in_ns(capacity.value_or(0)));
    }

    Input& decisions_;
    Output& output_;
    QuietWatch quiet_;
    TurnCheck turns_;
    std::vector<std::unique_ptr<HeldStream>> streams_;  ///< In the order of `data_inputs`.
    std::optional<Header> decision_;                    ///< The one whose answer is open.
    std::vector<Next> nexts_;
    std::size_t written_ = 0;    ///< In this step.
    bool is_cut_short_ = false;  ///< This step has left work that it could have done.
    std::vector<Missing> missing_;
    Counter answered_;
    Counter too_old_;
    Counter held_ns_;
    Counter most_held_ns_;
    Counter capacity_ns_;
};

}  // namespace
}  // namespace daqling

DAQLING_MODULE(daqling::LatencyBuffer, "latency_buffer")
