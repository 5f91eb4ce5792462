#include "daqling_core/link/link_end.hpp"

namespace daqling {

LinkEnd::LinkEnd(LinkRig& rig, Context& context)
    : rig_{rig},
      context_{context},
      line_{rig.peer, context.run().number, link_window(rig.settings.queue_bytes)},
      gave_up_{context.counter(link_counter::gave_up)} {}

bool LinkEnd::listen(Effect if_expendable) {
    const bool has_news = !is_severed() && line_.receive();
    if (!is_severed() && line_.quiet_for() > std::max(rig_.patience, Line::least_quiet_of_a_loss)) {
        has_given_up_ = true;
        ++gave_up_;
        context_.report(rig_.settings.is_expendable ? if_expendable : Effect::failure,
                        fmt::format(R"(gave up its link with host "{}", after {:.0f} s without a word{})",
                                    rig_.settings.far_host, to_seconds(line_.quiet_for()),
                                    line_.has_heard() ? "" : R"(. Is its "address" right, and are the "ports" open?)"));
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
