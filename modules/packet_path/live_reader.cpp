#include "modules/packet_path/live_reader.hpp"

#include "daqling_core/platform/thread.hpp"

namespace daqling {
namespace {

using std::chrono::milliseconds;

constexpr Duration quiet_before_end = milliseconds{200};
constexpr Duration longest_end = milliseconds{1000};
constexpr Duration quiet_before_alarm = milliseconds{3000};
constexpr Duration longest_doubt = milliseconds{100};
constexpr Duration longest_first_doubt = milliseconds{1000};
constexpr Duration counting_period = milliseconds{250};

/// Repeats `take` until nothing is left. A sender that is faster cannot keep it here, and a host that is slow cannot
/// cut it short, as the limit is in CPU time.
template <typename Take>
void drain(Take take) {
    const Duration limit = cpu_time_of_this_thread() + milliseconds{250};
    while (take() && cpu_time_of_this_thread() < limit) {
    }
}

/// Is begun within a turn. When it ends, after that turn and however that ended, it runs the errands.
class Draft {
public:
    Draft(Context& context, Errands& errands)
        : context_{context}, output_{context.output()}, errands_{errands}, begun_{output_.begin_draft()} {}
    Draft(const Draft&) = delete;
    Draft& operator=(const Draft&) = delete;

    ~Draft() {
        errands_.run();
        const Workers::Turn turn{context_};
        output_.end_draft(begun_);
    }

private:
    Context& context_;
    Output& output_;
    Errands& errands_;
    Position begun_;
};

}  // namespace

LiveReader::LiveReader(const LiveSettings& settings, Context& context, Device& device)
    : context_{context},
      busy_poll_{settings.busy_poll},
      max_quiet_{settings.max_quiet.value_or(quiet_before_alarm)},
      path_{settings, context},
      frame_counters_{context},
      wire_lost_{context.counter("wire_lost", Effect::none,
                                 "lost packets are in no count of this host. Look at the board, cable and switch")},
      card_dropped_{context.loss_counter("card_dropped", "frames were dropped by the card, whose buffer was full")},
      card_errors_{context.loss_counter("card_errors", "frames reached the card damaged, or longer than its MTU")},
      kernel_dropped_{context.loss_counter("kernel_dropped", "drops by the kernel, whose buffer was full")},
      stale_{context.counter("stale", Effect::none, "packets came before the run, and are not in it")},
      workers_{context} {
    if (settings.max_quiet) {
        context.counter("max_quiet_seconds").set(static_cast<std::uint64_t>(std::ceil(to_seconds(max_quiet_))));
    }
    stale_ += device.begin_run(context);
    device_.reset(&device);
    discard_stale();
    for (std::size_t index = 0; index < workers_.size(); ++index) {
        Lane& lane = lanes_.emplace_back(Lane{Errands{context.output(), index}});
        lane.receiver = device.receiver(index, workers_.size(), lane.burst);
    }
    workers_.start([this](std::size_t index, const std::stop_token& stop) { work(lanes_[index], stop); });
}

void LiveReader::discard_stale() {
    Burst burst;
    for (std::size_t index = 0; index < workers_.size(); ++index) {
        const auto receiver = device_->receiver(index, workers_.size(), burst);
        drain([&] {
            const bool any = receiver->receive({});
            stale_ += burst.size();
            burst.clear();
            receiver->release();
            return any;
        });
    }
    stale_ += device_->new_drops().kernel;
}

void LiveReader::work(Lane& lane, const std::stop_token& stop) {
    // In dense traffic it naps: being woken for every few packets costs more than taking them, and the kernel too.
    constexpr Duration nap = std::chrono::microseconds{50};
    const bool may_nap = device_->has_deep_buffers();
    bool is_dense = false;
    bool has_napped = false;
    while (!stop.stop_requested()) {
        if (take_burst(lane) || busy_poll_) {
            has_napped = false;
        } else if (is_dense && !std::exchange(has_napped, true)) {
            std::this_thread::sleep_for(nap);
        } else {
            lane.receiver->wait(milliseconds{ends_soon_ ? 5 : 150});
            is_dense = may_nap && Clock::now() - lane.last_look < 2 * nap;
        }
    }
    drain([&] { return take_burst(lane); });
    lane.receiver->finish();
    const Workers::Turn turn{context_};
    judge(lane, Clock::now(), nullptr);
}

bool LiveReader::take_burst(Lane& lane) {
    const auto now = Clock::now();
    // While the worker was kept from its core, a datagram's other fragments may long have come.
    lane.listened += std::min<Duration>(now - std::exchange(lane.last_look, now), milliseconds{10});
    if (lanes_.size() == 1 && lane.receiver->can_use_room()) {
        // Nobody else may write while packets wait in the ring's free space.
        const Workers::Turn turn{context_};
        Output& output = context_.output();
        constexpr std::size_t room = 72U << 10U;  // The longest train of datagrams, with their headers.
        lane.burst.room =
            output.ring_bytes() >= 4 * room && output.has_room(room) ? output.reserve(room) : std::span<std::byte>{};
        if (!lane.receiver->receive(lane.listened)) {
            return false;
        }
        judge(lane, now, nullptr);
    } else {
        if (!lane.receiver->receive(lane.listened)) {
            return false;
        }
        std::optional<Draft> draft;
        const Workers::Turn turn{context_};
        draft.emplace(context_, lane.errands);
        judge(lane, now, &lane.errands);
    }
    lane.burst.clear();
    lane.receiver->release();
    return true;
}

void LiveReader::judge(Lane& lane, Clock::time_point now, Errands* later) {
    if (lane.burst.size() > 0) {
        last_heard_ = std::max(last_heard_, now);
    }
    frame_counters_.add(lane.burst);
    path_.receive(lane.burst, static_cast<Ticks>((epoch_ + now.time_since_epoch()).count()), later);
    path_.end_burst();
}

Progress LiveReader::step(Context& context) {
    const auto now = Clock::now();
    workers_.check();
    if (now >= next_count_) {
        next_count_ = now + counting_period;
        count_drops();
    }
    if (!context.stopping()) {
        return Progress::idle(next_count_ - now);
    }
    ends_soon_ = true;
    stopping_since_ = stopping_since_.value_or(now);
    Clock::time_point end;
    {
        const Workers::Turn turn{context};
        end = std::min(std::max(last_heard_, *stopping_since_) + quiet_before_end, *stopping_since_ + longest_end);
    }
    if (now < end) {
        return Progress::idle(end - now);
    }
    finish();
    return Progress::done();
}

void LiveReader::count_drops() {
    const Drops drops = device_->new_drops();
    const Workers::Turn turn{context_};
    kernel_dropped_ += drops.kernel;
    card_dropped_ += drops.card;
    card_errors_ += drops.damaged;
    other_drops_ += drops.other;
    doubtful_drops_ += drops.doubtful;
    const std::uint64_t explained =
        kernel_dropped_.value() + card_dropped_.value() + card_errors_.value() + other_drops_;
    const bool is_unknown = (kernel_dropped_.value() > 0 && device_->drops_trains()) || context_.restarts() > 0;
    wire_lost_.set(is_unknown ? 0 : saturating_subtract(path_.never_seen(), explained));
    device_->update(context_);
    if (Clock::now() - last_heard_ < max_quiet_) {
        context_.clear_alarm("no data");
    } else {
        context_.raise_alarm("no data", "no packet is coming, from any of its sources");
    }
    if (const Duration quiet = Clock::now() - last_heard_; quiet > longest_doubt) {
        path_.stop_doubting(quiet > longest_first_doubt);
    }
    path_.end_burst();  // For a watermark that found the ring full.
}

void LiveReader::finish() {
    workers_.finish();
    count_drops();
    if (kernel_dropped_.value() > 0 || card_dropped_.value() > 0) {
        context_.report(Effect::irreproducible,
                        kernel_dropped_.value() == 0 && device_->drops_trains()
                            ? "the card dropped packets. Enlarge its rings with `ethtool -G`"
                            : fmt::format(R"(it did not keep up. Raise "{}", or give it cores of its own)",
                                          device_->buffer_setting()));
    }
    if (wire_lost_.value() > 0 && doubtful_drops_ > 0) {
        context_.report(
            Effect::none,
            fmt::format("its interface dropped {} frames without a reason. With some drivers that is a full "
                        "queue, and not the wire: see `ethtool -S`",
                        doubtful_drops_));
    }
    path_.finish();
}

}  // namespace daqling
