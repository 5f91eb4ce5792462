#pragma once

#include <atomic>

#include "daqling_core/link/line.hpp"
#include "daqling_core/link/throttle.hpp"
#include "daqling_core/module/module.hpp"

namespace daqling {

/// What one end of a link has from configure to shutdown.
struct LinkRig {
    LinkRig(LinkSettings given, Exchange& shared, Duration longest_quiet)
        : settings{std::move(given)}, exchange{shared}, patience{longest_quiet} {}

    LinkSettings settings;
    Exchange& exchange;
    Duration patience;
    PeerSocket peer;
    std::shared_ptr<Throttle> throttle;
    /// The controller says that the far end has no part in this run any more.
    std::atomic<bool> is_severed = false;
    /// Its node is leaving, and no controller will say that.
    std::atomic<bool> is_on_its_own = false;
};

/// What the sender and the receiver of a link between hosts share. Each is a module that waits by itself, as it has a
/// socket to watch besides its ring.
class LinkEnd : public Module {
public:
    static constexpr std::size_t batch_bytes = 1U << 20U;

    LinkEnd(const LinkEnd&) = delete;
    LinkEnd& operator=(const LinkEnd&) = delete;
    ~LinkEnd() override { rig_.exchange.forget(rig_.peer); }

protected:
    LinkEnd(LinkRig& rig, Context& context);

    /// Reads the socket, and gives the far end up if that has been quiet for too long. Returns whether there is news.
    /// Giving up fails the run, unless the link is expendable. The default leaves it to the sender to tell of a loss.
    bool listen(Effect if_expendable = Effect::irreproducible);
    /// Whether nothing more will be heard.
    [[nodiscard]] bool is_severed() const {
        return has_given_up_ || rig_.is_severed || (rig_.is_on_its_own && is_cut());
    }
    [[nodiscard]] bool is_aborted() const { return context_.is_aborted_; }
    /// Whether the far end has missed several pulses.
    [[nodiscard]] bool is_cut() const { return line_.quiet_for() > 3 * Line::pulse_period; }

    /// Sleeps until the socket has news, a ring that it `heeds` is `ready`, a pulse is due, or `longest` has passed.
    Progress rest(Activity activity, Doorbell::Reason heeds, Duration longest, const std::function<bool()>& ready);

    static bool has_news(const Input& input) { return input.reader_->has_news(); }
    static std::uint8_t delays_of(const Input& input) { return input.delays(); }
    static Ring::Shared& ring_of(Output& output) { return output.writer_.ring().shared(); }

    [[nodiscard]] LinkRig& rig() const { return rig_; }
    [[nodiscard]] Line& line() { return line_; }
    [[nodiscard]] Context& context() const { return context_; }

private:
    LinkRig& rig_;
    Context& context_;
    Line line_;
    Counter gave_up_;
    bool has_given_up_ = false;
    std::atomic<bool> is_nudged_ = false;
};

}  // namespace daqling
