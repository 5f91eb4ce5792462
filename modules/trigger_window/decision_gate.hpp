#pragma once

#include <deque>

#include "daqling_core/module/module.hpp"
#include "modules/trigger_window/dead_time.hpp"

namespace daqling {

/// The settings of every module that writes decisions. Its `Settings` derive from it.
struct GateSettings {
    std::optional<std::uint32_t> credits;
    std::string when_busy = "wait";
    DataSpan min_distance;

    template <typename Settings>
    static void describe(Description<Settings>& module) {
        module
            .setting("credits", &GateSettings::credits,
                     "The most decisions whose events may be under way. Without it, as many as its ring holds.")
            .at_least(1);
        module
            .setting("when_busy", &GateSettings::when_busy,
                     "Out of credit, wait and lose nothing, or veto and measure the dead time.")
            .one_of({"wait", "veto"});
        module.setting("min_distance", &GateSettings::min_distance,
                       "Leave out a decision whose time is closer than this to that of the last one made.");
    }
};

/// The way out for a module's decisions: it numbers them, keeps to the credits, vetoes, and measures the dead time.
/// README.md has the rules.
class DecisionGate {
public:
    enum class Role : std::uint8_t {
        decides,  ///< Its time is that of the data and of its decisions.
        relays,   ///< It passes on the decisions of others, and its time is that at which their windows begin.
    };
    enum class Verdict : std::uint8_t { accepted, during_pause, too_close, inhibited, busy };

    DecisionGate(const GateSettings& settings, Context& context, Role role);

    /// Says that the module's input has got as far as `time`.
    void reach(Ticks time);
    /// Promises that no window will begin before `time`.
    void promise(Ticks time);
    /// `payload` begins with the window.
    Verdict offer(Ticks time, SourceId source, std::span<const std::byte> payload);
    /// To be called last in each step, with what the step returns.
    Progress end_step(Progress progress);

    /// Returns whether that is a change.
    bool set_inhibited(bool inhibited);
    /// The number that the next accepted decision gets.
    [[nodiscard]] std::uint64_t next_number() const { return decisions_.value(); }

private:
    struct Waiting {
        Header header;
        std::vector<std::byte> payload;
        Window window;
        Ticks promised = 0;  ///< The promise that stood when it was made.
    };
    struct Unreleased {
        Position position = 0;  ///< Where it ends in the ring.
        Ticks window_end = 0;
    };

    Verdict judge(Ticks time, bool busy);
    void book_until(Ticks time, bool busy);
    [[nodiscard]] bool is_paused() const { return follows_pause_ && context_.paused(); }
    [[nodiscard]] bool is_busy() { return vetoes_ && !has_credit(); }
    [[nodiscard]] bool has_credit();
    [[nodiscard]] bool may_wait() const;
    void look_at_readers();
    void flush();
    void write(const Header& header, std::span<const std::byte> payload, Window window, Ticks promised);
    void write_watermark(Ticks time);
    void finish();

    Context& context_;
    Output& output_;
    Role role_;
    std::size_t credits_;
    bool vetoes_;
    Ticks min_distance_;
    bool follows_pause_;
    bool inhibited_ = false;

    Ticks reached_ = 0;
    Ticks promised_ = 0;
    Ticks watermark_ = 0;
    bool follows_decision_ = false;  ///< The next watermark is the first after a decision.
    std::optional<Ticks> last_accepted_;
    std::deque<Waiting> waiting_;
    std::deque<Unreleased> unreleased_;
    Position released_;  ///< As of the last look.

    Counter decisions_;
    Counter vetoed_;
    Counter too_close_;
    Counter during_pause_;
    DeadTime dead_time_;
};

/// A module with a gate, and the commands that close and open it.
template <typename Base>
class Gated : public Base {
public:
    template <typename Settings>
    static void describe_commands(Description<Settings>& module) {
        module.command("inhibit", &Gated::inhibit, R"(Veto every decision until "allow", or the end of the run.)");
        module.command("allow", &Gated::allow, R"(End an "inhibit".)");
    }

protected:
    virtual DecisionGate& gate() = 0;

private:
    struct NoArguments {};

    std::string inhibit(const NoArguments& /*arguments*/) {
        return gate().set_inhibited(true) ? "inhibited" : "inhibited already";
    }

    std::string allow(const NoArguments& /*arguments*/) {
        return gate().set_inhibited(false) ? "allowed" : "it was not inhibited";
    }
};

}  // namespace daqling
