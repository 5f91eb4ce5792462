#pragma once

#include <deque>
#include <vector>

#include "daqling_core/module/context.hpp"
#include "daqling_core/module/turn_check.hpp"
#include "modules/latency_buffer/depth_gauge.hpp"
#include "modules/latency_buffer/time_index.hpp"

namespace daqling {

/// One input of a buffer, held in its ring. It gives its share of one answer at a time, as the data come.
class HeldStream {
public:
    /// What comes next of its share.
    struct Next {
        enum class State : std::uint8_t { ready, awaited, none };

        State state = State::none;
        Ticks time = end_of_time;  ///< Of what is awaited: the earliest that it can have.
    };

    /// With `evicts`, it gives up its oldest data rather than let the ring fill.
    HeldStream(Input& input, bool evicts, Context& context);
    HeldStream(const HeldStream&) = delete;
    HeldStream& operator=(const HeldStream&) = delete;
    virtual ~HeldStream() = default;

    /// Takes in what has come. No window after the open one begins before `floor`. It is input `index` of `turns`.
    void read(Ticks floor, TurnCheck& turns, std::size_t index);
    /// Frees what neither the open window needs, nor one from `floor` on.
    void release(Ticks floor);
    /// A silent input is not waited for.
    void set_silent(bool silent);

    void open(Window window);
    [[nodiscard]] virtual Next next() = 0;
    /// Writes what `next` has found ready, and returns its size.
    virtual std::size_t write_next(Output& output) = 0;
    /// Once there is no more: adds the sources that do not cover the window, some of them more than once.
    void close(std::vector<Missing>& missing);

    /// Whether data of the open window were given up before they could be written.
    [[nodiscard]] bool has_given_up() const { return has_given_up_; }
    [[nodiscard]] bool ended() const { return input_.ended(); }
    /// From its oldest record to the end of its newest.
    [[nodiscard]] Ticks held() const { return saturating_subtract(newest_, oldest_); }
    /// What it could hold at the present rate, once that is known.
    [[nodiscard]] std::optional<double> capacity() const { return gauge_.ticks(); }

protected:
    /// Before anything is read: whether records have gone by, as they have after a restart.
    [[nodiscard]] static bool has_joined_late(const Input& input) { return input.records_passed() > 0; }

    [[nodiscard]] const Input& input() const { return input_; }
    [[nodiscard]] Window window() const { return window_; }
    [[nodiscard]] bool is_silent() const { return silent_; }
    /// Whether nothing more is awaited for the open window.
    [[nodiscard]] bool is_whole() const { return silent_ || input_.watermark() >= window_.end; }

    /// The next record that overlaps the open window, in the order in which they came; null if there is none yet.
    const Record* find();
    /// Moves past what `find` gave.
    void pass(const Record& record) { cursor_ += record.bytes().size(); }
    /// The watermark that holds for all that `find` has yet to give.
    [[nodiscard]] Ticks found_until() const { return found_until_; }

private:
    /// A record that came behind the watermark.
    struct Straggler {
        Position position = 0;
        Ticks watermark = 0;
    };

    [[nodiscard]] virtual Window time_of(const Record& record) const = 0;
    /// Learns of a data record or an absence. No window that is still to be judged begins before `floor`.
    virtual void follow(const Record& record, Ticks floor) = 0;
    virtual void fall_silent() {}
    /// Adds the sources that do not cover the open window; with `at_least`, all of them, for no lesser reason.
    virtual void judge(std::optional<Absence> at_least, std::vector<Missing>& missing) const = 0;

    void take(const Record& record, Ticks floor);
    [[nodiscard]] bool is_held_data(const Record& record) const;
    [[nodiscard]] bool is_due(Position position, Window time) const {
        return position >= cursor_ && time.overlaps(window_);
    }
    [[nodiscard]] bool came_too_late(Position position) const;

    Input& input_;
    const Context& context_;
    bool evicts_;
    std::uint64_t room_bytes_;
    Counter late_;
    Counter evicted_;
    Counter visited_;
    TimeIndex index_;
    DepthGauge gauge_;
    std::deque<Straggler> stragglers_;
    Position held_from_;
    Ticks given_up_until_;
    Ticks oldest_ = end_of_time;
    Ticks newest_ = 0;
    bool silent_ = false;
    Ticks answered_until_ = 0;  ///< Ahead of the watermark only after a silence.

    // Of the open answer:
    Window window_;  ///< Empty between answers.
    Position cursor_ = 0;
    Position stretch_end_ = 0;
    Ticks found_until_ = 0;
    bool has_given_up_ = false;
    std::vector<Missing> too_late_;
};

}  // namespace daqling
