#include "daqling_core/link/link_end.hpp"

namespace daqling {
namespace {

constexpr Duration quiet_before_alarm = std::chrono::milliseconds{1500};
constexpr std::string_view link_alarm = "link down";

}  // namespace

LinkEnd::LinkEnd(LinkRig& rig, Context& context)
    : rig_{rig},
      context_{context},
      line_{rig.peer, context.run().number, link_window(rig.settings.queue_bytes)},
      gave_up_{context.counter(link_counter::gave_up)} {}

bool LinkEnd::listen() {
    const bool has_news = !is_severed() && line_.receive();
    const std::string& far_host = rig_.settings.far_host;
    if (!is_severed() && line_.quiet_for() > std::max(rig_.patience, 2 * quiet_before_alarm)) {
        has_given_up_ = true;
        ++gave_up_;
        // One end's word will do for the loss, and a link that only samples has none.
        const bool loses = !context_.inputs().empty() && !context_.inputs().front().is_sampling();
        const Effect borne = loses ? Effect::loss : Effect::irreproducible;
        context_.report(rig_.settings.is_expendable ? borne : Effect::failure,
                        fmt::format(R"(gave up its link with host "{}", after {:.0f} s without a word{})", far_host,
                                    to_seconds(line_.quiet_for()),
                                    line_.has_heard() ? "" : R"(. Is its "address" right, and are the "ports" open?)"));
    }
    // One end's alarm will do.
    const bool is_down = line_.quiet_for() > quiet_before_alarm && !context_.inputs().empty();
    if (std::exchange(is_alarmed_, is_down) != is_down) {
        is_down ? context_.raise_alarm(link_alarm, fmt::format(R"(does not reach host "{}")", far_host))
                : context_.clear_alarm(link_alarm);
    }
    return has_news;
}

Progress LinkEnd::rest(Activity activity, Doorbell::Reason heeds, Duration longest,
                       const std::function<bool()>& ready) {
    auto& shared = context_.status_.shared();
    const bool was_severed = is_severed();
    is_nudged_ = false;
    if (!was_severed) {
        if (line_.has_news()) {
            return Progress::idle(Duration{});
        }
        rig_.exchange.watch(rig_.peer, [this, &shared] {
            is_nudged_ = true;
            shared.doorbell.ring(Doorbell::command);
        });
        longest = std::min(longest, line_.until_pulse());
    }
    // Waiting for the network is work: the controller must not take it for a deadlock.
    shared.activity.store(is_cut() && !was_severed ? Activity::working : activity, std::memory_order_relaxed);
    ++Counter{shared.naps};
    if (longest > Duration{}) {
        shared.doorbell.wait(heeds, longest, [&] { return is_nudged_ || is_severed() != was_severed || ready(); });
    }
    shared.activity.store(Activity::working, std::memory_order_relaxed);
    return Progress::idle(Duration{});
}

}  // namespace daqling
