#pragma once

#include <string>
#include <vector>

#include "daqling_core/control/alarm_book.hpp"
#include "daqling_core/control/node_links.hpp"
#include "daqling_core/control/report.hpp"

namespace daqling {

/// Notices processes that die and modules that fail during a run, and does what their `on_failure` says.
///
/// The launcher starts a restartable process again by itself. This class waits for the new node's hello and gives it
/// its predecessor's part in the run. Nothing here waits for an answer.
class FailureWatch {
public:
    /// What a new node is told about the run.
    struct Moment {
        Clock::time_point now;
        Duration elapsed{};
        bool is_paused = false;
        bool is_stopping = false;
    };

    FailureWatch(const Plan& plan, NodeLinks& links, RunRecord& record, AlarmBook& alarms, Duration patience);

    /// What `prepare` and `rejoin` tell a node about the run.
    [[nodiscard]] Value describe_run() const;
    /// Acts on `modules`, as they are in shared memory. Returns whether the run has to stop.
    bool look(std::span<const ModuleSnapshot> modules, const Moment& moment);
    /// Has the modules of dead processes fail, and those that are being restarted start.
    void correct(std::span<ModuleSnapshot> modules) const;
    /// For the end of a failed run. A leaving host's modules fail, and the run may end before any is seen dead.
    void name_lost_hosts(const std::vector<std::string>& losses);

    [[nodiscard]] bool is_restarting(std::size_t process) const;
    [[nodiscard]] bool is_restarting_any() const;
    [[nodiscard]] bool has_lost_any() const;

private:
    enum class Stage : std::uint8_t { up, down, joining, lost };

    struct Process {
        std::vector<std::size_t> modules;  ///< In the order in which they start.
        Stage stage = Stage::up;
        std::vector<std::size_t> awaited;  ///< Those that had not finished when it was restarted.
        Clock::time_point since;
        std::string cause;
        std::uint64_t records_at_restart = 0;
        std::uint32_t futile_restarts = 0;
    };

    void watch_plain(std::size_t index, std::span<const ModuleSnapshot> modules);
    void watch_restartable(std::size_t index, std::span<const ModuleSnapshot> modules, const Moment& moment);
    void take_down(std::size_t index, std::span<const ModuleSnapshot> modules, const Moment& moment);
    void rejoin(std::size_t index, std::span<const ModuleSnapshot> modules, const Moment& moment);
    /// Once: a host's processes all have the same.
    void note_failure(const std::string& failure);
    void give_up(std::size_t index, const std::string& failure);
    void stop_restarting(std::size_t index, const std::string& failure);
    void raise_for_death(std::size_t index, std::string_view outcome);
    void clear_alarms(std::size_t index);
    /// What a module of a restartable process has thrown since this was last asked. Else empty.
    std::string take_complaint(std::size_t module, const ModuleSnapshot& snapshot);
    [[nodiscard]] std::string death_of(std::size_t index) const;
    [[nodiscard]] const PlannedModule& first_of(std::size_t index) const;

    const Plan& plan_;
    NodeLinks& links_;
    RunRecord& record_;
    AlarmBook& alarms_;
    Duration patience_;
    std::vector<Process> processes_;
    std::vector<std::size_t> notes_seen_;
    bool must_stop_ = false;
};

}  // namespace daqling
