#pragma once

#include <set>
#include <string>
#include <vector>

#include "daqling_core/control/alarm_watch.hpp"
#include "daqling_core/control/failure_watch.hpp"
#include "daqling_core/control/fleet.hpp"
#include "daqling_core/control/monitor.hpp"
#include "daqling_core/control/node_links.hpp"
#include "daqling_core/control/reader_closing.hpp"
#include "daqling_core/control/report.hpp"
#include "daqling_core/control/stall_watch.hpp"

namespace daqling {

/// Takes one run from its start to its report.
class RunControl {
public:
    /// `fleet` is null unless the nodes are behind agents.
    RunControl(const Plan& plan, NodeLinks& links, const Monitor& monitor, Fleet* fleet, AlarmActions& actions,
               RunInfo info, std::filesystem::path workspace, Duration patience);

    /// Starts the modules in the plan's order. If one fails, tells the rest to stop and returns false.
    bool start();
    /// The nodes have been asked already, other than those that are being restarted.
    void set_paused(bool paused);
    void request_stop(EndedBy by, const std::string& reason);
    /// Fails the run, and stops it.
    void fail(const std::vector<std::string>& failures);
    /// Looks at the modules, and does what is due. Returns whether the run is over.
    bool supervise();
    /// Writes `report.json`, and returns it. If it cannot be written, what is returned says so.
    Value conclude();

    /// Sets `verdict`, `problems`, `bottleneck` and `alarms` in a system's status.
    void describe(std::vector<ModuleSnapshot> modules, Value& status) const;

    [[nodiscard]] bool is_restarting(std::size_t process) const { return failures_.is_restarting(process); }
    [[nodiscard]] bool is_restarting_any() const { return failures_.is_restarting_any(); }
    [[nodiscard]] bool stopping() const { return stage_ != Stage::running; }
    /// Whether a process is dead or stuck, so that no further run is possible.
    [[nodiscard]] bool left_damage() const { return left_damage_ || failures_.has_lost_any(); }

private:
    enum class Stage : std::uint8_t { running, draining, aborting };

    bool start_group(const std::vector<std::size_t>& group);
    [[nodiscard]] std::vector<ModuleSnapshot> of_this_run(std::vector<ModuleSnapshot> modules) const;
    /// So that the run gets a report even if this process dies.
    void note_counts_of_hosts(const std::vector<ModuleSnapshot>& modules);
    /// Deals with deaths and failures. Returns the modules' snapshots, in which those of dead processes have failed.
    std::vector<ModuleSnapshot> look();
    /// Tells each end of a link between hosts, once, that the other has no part in the run any more.
    void sever_links(const std::vector<ModuleSnapshot>& modules);
    void judge_hosts(Clock::time_point now);
    void judge_alarms(const std::vector<ModuleSnapshot>& modules, bool is_last);
    /// Returns whether the run is over.
    bool steer(const std::vector<ModuleSnapshot>& modules);
    void decide_whether_to_stop(const std::vector<ModuleSnapshot>& modules);
    void name_stragglers(const std::vector<ModuleSnapshot>& modules);
    /// So that none holds a port or a device, or writes to a file, after the report is made.
    void kill_stragglers(const std::vector<ModuleSnapshot>& modules);
    void abort();
    void raise_failed_run(const std::string& failure);
    /// No run fails without an alarm.
    Value draw_up_report(const std::vector<ModuleSnapshot>& modules);

    const Plan& plan_;
    NodeLinks& links_;
    const Monitor& monitor_;
    Fleet* fleet_;
    std::filesystem::path workspace_;
    Duration patience_;
    RunRecord record_;
    Stage stage_ = Stage::running;
    StallWatch watch_;
    Clock::time_point aborted_at_;
    std::set<std::size_t> severed_;
    ReaderClosing closing_;
    bool is_prepared_ = false;  ///< Until then, some status blocks have the counts of the last run.
    bool left_damage_ = false;
    bool has_failed_ = false;
    Clock::time_point began_at_ = Clock::now();  ///< Later by the length of each pause.
    std::optional<Clock::time_point> paused_at_;
    Clock::time_point judged_at_;
    Clock::time_point noted_at_;
    FlowWatch flow_;
    AlarmWatch alarms_;
    FailureWatch failures_;
};

}  // namespace daqling
