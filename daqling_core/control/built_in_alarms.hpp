#pragma once

#include <deque>
#include <span>
#include <vector>

#include "daqling_core/control/alarm_book.hpp"
#include "daqling_core/control/flow_watch.hpp"
#include "daqling_core/topology/plan.hpp"

namespace daqling {

/// Judges what needs no rule: loss, silence, and rings and disks that fill. What a module has raised an alarm of its
/// own about is left to that.
class BuiltInAlarms {
public:
    /// The run at one moment.
    struct View {
        std::span<const ModuleSnapshot> modules;
        const FlowWatch& flow;
        Clock::time_point now;
        bool is_flowing = true;  ///< Neither paused nor stopping.
        bool is_last = false;    ///< The counts are final.
    };

    explicit BuiltInAlarms(const Plan& plan);

    void judge(const View& view, AlarmBook& book);

private:
    struct Watched {
        bool is_replay = false;  ///< All its data come from sources that end by themselves.
        std::deque<std::pair<Clock::time_point, std::uint64_t>> recently_lost;
        std::uint64_t losses = 0;
        std::uint64_t records = 0;
        std::uint64_t arrivals = 0;  ///< The looks that have found new records.
        Duration time_sending{};
        Duration time_silent{};
    };

    void judge_loss(std::size_t index, const View& view, AlarmBook& book);
    void judge_silence(std::size_t index, const View& view, Duration passed, AlarmBook& book);
    void judge_ring(std::size_t index, const View& view, AlarmBook& book) const;
    void judge_disk(std::size_t index, const View& view, AlarmBook& book) const;
    [[nodiscard]] AlarmBook::Key key(std::size_t index, const char* name) const {
        return {plan_.modules[index].spec.name, name};
    }

    const Plan& plan_;
    std::vector<Watched> watched_;
    std::optional<Clock::time_point> judged_at_;
};

}  // namespace daqling
