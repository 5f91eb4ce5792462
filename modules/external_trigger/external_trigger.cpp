#include <algorithm>
#include <queue>

#include "daqling_core/module/module.hpp"
#include "modules/external_trigger/board_settings.hpp"

namespace daqling {
namespace {

/// Decides at each packet of a trigger board. Its other inputs, the detector's, only tell it the time.
class ExternalTrigger : public Gated<Module> {
public:
    using Settings = BoardSettings;

    static void describe(Description<Settings>& module) {
        module.summary("Asks for an event at each packet of a trigger board.");
        module.accepts({Content::fragments, Content::hits});
        Settings::describe(module);
        describe_commands(module);
    }

    static void plan(const Settings& settings, Planner& planner) {
        const std::size_t index = find_board(settings, planner);
        const InputSpec& board = planner.inputs()[index];
        check_field(settings, board, planner);
        Stream stream{.clock_hz = detector_clock(settings, index, planner), .groups = board.stream.groups};
        for (const auto& input : planner.inputs()) {
            stream.delay = std::max(stream.delay, &input == &board ? 0 : input.stream.delay);
        }
        const BoardClock clock{board.stream.clock_hz, stream.clock_hz, settings.offset};
        Ticks look_back = saturating_add(clock.scale(board.stream.delay),
                                         settings.offset.backwards ? settings.offset.span.ticks(stream.clock_hz) : 0);
        if (board.fed_live && planner.inputs().size() > 1) {
            look_back = settings.latency.ticks(stream.clock_hz);
            planner.take_in_any_order(index);
        }
        planner.set_findings(std::uint64_t{index});
        settings.plan_decisions(planner, std::move(stream), look_back);
    }

    ExternalTrigger(const Settings& settings, Context& context)
        : settings_{settings},
          context_{context},
          decisions_{settings, context},
          board_{context.inputs()[context.findings().as_integer<std::size_t>()]},
          clock_{board_.stream().clock_hz, context.output().stream().clock_hz, settings.offset},
          duplicate_{context.counter("duplicate")},
          unmatched_{context.counter("unmatched")},
          outside_data_{context.counter(
              "outside_data", Effect::none,
              R"(packets made no decision, as the detector's data do not reach their time. If many, check "offset")")},
          late_{context.loss_counter("late",
                                     R"(packets came too late for a decision. Raise "latency", or check "offset")")},
          mistimed_{context.loss_counter("mistimed", "packets made no decision, as their time cannot be right")},
          malformed_{context.loss_counter("malformed", R"(packets are too short to hold the "field")")} {
        for (auto& input : context.inputs()) {
            if (&input != &board_) {
                detector_.push_back(&input);
            }
        }
        if (board_.is_fed_live() && !detector_.empty()) {
            latency_ = settings.latency.ticks(context.output().stream().clock_hz);
        }
    }

    Progress step(Context& context) override {
        // A board that can wait, and is far ahead of the detector, waits in its ring.
        if (latency_ || pending_.size() < most_pending / 2 || board_time() <= detector_time() || detector_ended()) {
            read_board();
        }
        read_detector();
        const Ticks until = std::min(board_time(), detector_time());
        for (; !pending_.empty() && pending_.top().time < until; pending_.pop()) {
            decisions_.decide(pending_.top().time, pending_.top().source, pending_.top().fired);
        }
        for (; detector_ended() && !pending_.empty() && pending_.top().time >= detector_time(); pending_.pop()) {
            ++outside_data_;
        }
        settled_ = std::max(settled_, until);
        if (std::ranges::all_of(context.inputs(), &Input::ended)) {
            return gate().end_step(Progress::done());
        }
        decisions_.advance(settled_);
        return gate().end_step(Progress::idle());
    }

private:
    static constexpr std::size_t most_pending = 1U << 20U;

    struct Pending {
        Ticks time = 0;
        SourceId source = 0;
        std::uint64_t sequence = 0;
        std::uint64_t fired = 0;

        auto operator<=>(const Pending&) const = default;
    };

    static std::size_t find_board(const Settings& settings, const Planner& planner) {
        const auto inputs = planner.inputs();
        const auto board =
            settings.board ? std::ranges::find(inputs, *settings.board, &InputSpec::from) : inputs.begin();
        if (board == inputs.end()) {
            planner.refuse("board", R"(has "{}" as its "board", which is not among its "inputs")",
                           settings.board.value_or(""));
        }
        if (board->stream.content != Content::fragments || !board->cursor) {
            planner.refuse("board",
                           R"(takes "{}" for its "board", and needs every packet of that: no hits, no sampling)",
                           board->from);
        }
        return static_cast<std::size_t>(board - inputs.begin());
    }

    static void check_field(const Settings& settings, const InputSpec& board, const Planner& planner) {
        if (!settings.field && (settings.mask || settings.value)) {
            planner.refuse(settings.mask ? "mask" : "value",
                           R"(needs a "field" that says where a packet has those bits)");
        }
        if (settings.field && settings.field->least_packet_bytes() > board.stream.max_payload) {
            planner.refuse("field", R"(has a "field" that ends at byte {}, but the packets of "{}" have at most {})",
                           settings.field->least_packet_bytes(), board.from, board.stream.max_payload);
        }
        if (settings.value && settings.mask && (*settings.value & ~*settings.mask) != 0) {
            planner.refuse("value", R"(would never decide: "value" has bits that are not in "mask")");
        }
    }

    static double detector_clock(const Settings& settings, std::size_t board, const Planner& planner) {
        std::optional<double> clock_hz;
        if (const auto& given = settings.clock_hz) {
            if (given->is_max() || given->of_bytes || given->per_second <= 0) {
                planner.refuse("clock_hz", R"(needs "clock_hz" to be a frequency such as "62.5MHz")");
            }
            clock_hz = given->per_second;
        }
        const auto inputs = planner.inputs();
        for (const auto& input : inputs) {
            if (&input == &inputs[board]) {
                continue;
            }
            if (clock_hz && *clock_hz != input.stream.clock_hz) {
                planner.refuse("clock_hz", R"(has a detector's clock of {} Hz, but "{}" counts at {} Hz)", *clock_hz,
                               input.from, input.stream.clock_hz);
            }
            clock_hz = input.stream.clock_hz;
        }
        return clock_hz.value_or(inputs[board].stream.clock_hz);
    }

    DecisionGate& gate() override { return decisions_.gate(); }

    [[nodiscard]] bool detector_ended() const {
        return !detector_.empty() && std::ranges::all_of(detector_, &Input::ended);
    }

    /// How far the detector has got. Once it has ended, the first time whose window has none of its data.
    [[nodiscard]] Ticks detector_time() const {
        Ticks time = end_of_time;
        for (const auto* input : detector_) {
            time = std::min(time, input->watermark());
        }
        return detector_ended() ? saturating_add(data_end_, decisions_.before()) : time;
    }

    /// The time before which no packet is waited for any more.
    [[nodiscard]] Ticks board_time() const {
        if (board_.ended()) {
            return end_of_time;
        }
        if (!latency_) {
            return board_.watermark() == 0 ? 0 : clock_.convert(board_.watermark()).value_or(0);
        }
        return board_.is_drained() ? saturating_subtract(detector_time(), *latency_) : settled_;
    }

    void read_detector() {
        for (auto* input : detector_) {
            while (const Record* record = input->peek()) {
                if (record->is_data() && !record->has(flag::mistimed)) {
                    data_end_ = std::max(data_end_, record->end());
                }
                input->pop(*record);
            }
            data_end_ = std::max(data_end_, input->stated_watermark());
        }
    }

    void read_board() {
        while (const Record* record = board_.peek()) {
            if (record->is_data()) {
                take(*record);
            }
            board_.pop(*record);
        }
    }

    void take(const Record& packet) {
        if (packet.has(flag::duplicate)) {
            ++duplicate_;
            return;
        }
        const auto fired = what_fired(packet);
        if (!fired) {
            return;
        }
        const auto time = clock_.convert(packet.timestamp);
        // Where latency is the judge, a packet that the reader finds behind its neighbours may still be in time.
        if (latency_ ? pending_.size() >= most_pending : packet.has(flag::mistimed)) {
            ++mistimed_;
        } else if (!time) {
            ++outside_data_;
        } else if (latency_ ? *time < settled_ : packet.timestamp < board_.stated_watermark()) {
            note_late(*time);
        } else {
            pending_.push({*time, packet.source, packet.sequence, *fired});
            watch_lead(*time);
        }
    }

    /// Empty, and counted, if the packet is to make no decision.
    std::optional<std::uint64_t> what_fired(const Record& packet) {
        if (!settings_.field) {
            return 0;
        }
        if (packet.size < least_packet_bytes_) {
            ++malformed_;
            return std::nullopt;
        }
        const std::uint64_t fired =
            format_of(packet.source).read(settings_.field->sum, packet.payload()) & settings_.mask.value_or(~0ULL);
        if (settings_.value ? fired != *settings_.value : settings_.mask && fired == 0) {
            ++unmatched_;
            return std::nullopt;
        }
        return fired;
    }

    [[nodiscard]] const PacketFormat& format_of(SourceId source) const {
        static const PacketFormat plain;
        const auto& groups = board_.stream().groups;
        const auto group = std::ranges::find_if(
            groups, [&](const SourceGroup& each) { return std::ranges::binary_search(each.sources, source); });
        if (group != groups.end()) {
            return group->format;
        }
        return groups.empty() ? plain : groups.front().format;
    }

    void note_late(Ticks time) {
        if ((++late_).value() == 1 && latency_) {
            context_.report(
                Effect::irreproducible,
                fmt::format("the first late packet asked for time {}, when all before {} was settled", time, settled_));
        }
    }

    /// With clocks that disagree there would be no event and no loss, and so no sign until the end of the run.
    void watch_lead(Ticks time) {
        constexpr double suspect_seconds = 10;
        if (!latency_ || settled_ == 0 || detector_ended()) {
            return;
        }
        const double seconds =
            static_cast<double>(saturating_subtract(time, detector_time())) / context_.output().stream().clock_hz;
        if (seconds > suspect_seconds) {
            context_.raise_alarm(
                "board ahead",
                fmt::format(R"(the board's time is {:.3g} s ahead of the detector's. Check "offset")", seconds));
        } else {
            context_.clear_alarm("board ahead");
        }
    }

    Settings settings_;
    Context& context_;
    DecisionWriter decisions_;
    Input& board_;
    std::vector<Input*> detector_;
    BoardClock clock_;
    std::uint32_t least_packet_bytes_ = settings_.field.value_or(BoardField{}).least_packet_bytes();
    /// Empty where the board's own watermark says how far it has got.
    std::optional<Ticks> latency_;

    std::priority_queue<Pending, std::vector<Pending>, std::greater<>> pending_;
    Ticks settled_ = 0;  ///< All decisions before this time are made.
    Ticks data_end_ = 0;

    Counter duplicate_;
    Counter unmatched_;
    Counter outside_data_;
    Counter late_;
    Counter mistimed_;
    Counter malformed_;
};

}  // namespace
}  // namespace daqling

DAQLING_MODULE(daqling::ExternalTrigger, "external_trigger")
