#pragma once

#include <atomic>
#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "daqling_core/control/client_channel.hpp"
#include "daqling_core/control/fleet.hpp"
#include "daqling_core/control/local_site.hpp"
#include "daqling_core/control/monitor.hpp"
#include "daqling_core/control/node_links.hpp"
#include "daqling_core/control/run_control.hpp"
#include "daqling_core/control/run_folder.hpp"
#include "daqling_core/control/run_limits.hpp"
#include "daqling_core/control/state.hpp"

namespace daqling {

enum class Launch : std::uint8_t {
    threads,  ///< The system runs its nodes itself, in this process.
    /// A launcher starts `node_command` for each of the plan's processes. If the plan has hosts, it starts an `Agent`
    /// on each instead, calls `attach_hosts`, and asks the agents to launch their processes.
    external,
};

struct ControllerOptions {
    std::filesystem::path output = "runs";
    Launch launch = Launch::threads;
    /// How long a command may go without an answer, and a stop without progress.
    Duration patience = std::chrono::seconds{10};
    std::filesystem::path shared_memory = "/dev/shm";
};

/// With which a system replaces external nodes. Both are called on the thread that gave the command.
struct Launcher {
    /// Starts `node_command` for each of the plan's processes.
    std::function<void()> start;
    /// Returns once none of them is left. They have been told to leave.
    std::function<void()> stop;
};

/// The controller of one topology, and its state machine:
///
///     booted -configure-> ready -start-> running <-pause, resume-> paused;  a run's end leads back to ready
///
/// A run that leaves a process dead or stuck ends in `error`. With a `Launcher`, `start` and `reconfigure` lead on from
/// there, and without one only `shutdown` does. A command that the state does not allow, or that fails, throws `Error`.
/// Any thread may call any method.
class Controller {
public:
    /// Throws if the plan's rings do not fit the shared memory.
    Controller(Plan plan, ControllerOptions options = {});
    Controller(const Controller&) = delete;
    Controller& operator=(const Controller&) = delete;
    ~Controller();

    [[nodiscard]] Plan plan() const;
    /// The system's private folder, in which a launcher may keep its own files. It is removed with the system.
    [[nodiscard]] const std::filesystem::path& workspace() const { return workspace_.folder(); }
    [[nodiscard]] std::vector<std::string> node_command(std::size_t process) const;

    /// Made anew for each system.
    [[nodiscard]] const Keys& keys() const { return keys_; }
    /// Greets the agents, which are given by the names of their hosts, and sends each its part of the plan.
    void attach_hosts(const std::map<std::string, HostContact>& contacts);
    /// Null until hosts are attached.
    [[nodiscard]] std::shared_ptr<Fleet> fleet() const;

    /// Waits up to `timeout` for all processes to report. Returns the names of those that have not.
    std::vector<std::string> await_processes(Duration timeout);
    /// Makes the rings and loads the modules' types.
    void configure();
    void use_launcher(Launcher launcher);
    /// Changes the plan between runs. The system keeps its name, its clients and its run numbers. If only settings
    /// differ that are read at the start of a run, it keeps its nodes, rings and sockets too. If not, all of these are
    /// made anew, and the result is true. If that fails, the old plan is brought back before this throws.
    bool reconfigure(Plan plan);

    /// From now on other processes of this user can find the system, and send it requests. `handler` sees each first,
    /// on a thread of its own, and leaves it to `serve` by returning nothing.
    void serve_clients(std::function<std::optional<Value>(const Value& request)> handler = {});
    /// Carries out a client's request.
    Value serve(const Value& request);

    /// Starts a run. If a module fails to start, the others are stopped, the report is written, and this throws.
    /// With a launcher, it first replaces the processes if one is dead or stuck.
    void start(const RunLimits& limits = {});
    /// Once a run is over, starts the next that `limits.runs` has asked for, and returns whether there was one.
    /// None follows a run that has failed or was told to stop.
    bool start_next();
    void pause();
    void resume();
    /// Has a running module carry out one of its commands, and returns its answer. `arguments` is an object.
    /// A farm's name reaches all its replicas, whose answers come a line each. Throws `ConfigError` for a wrong
    /// request.
    std::string send(const std::string& module, const std::string& command, const Value& arguments);
    /// Tells the run to end, with none to follow, and returns at once. Without a run, it does nothing more.
    void request_stop(const std::string& reason = "it was told to stop");
    /// Watches over the run for up to `timeout`, and returns whether it is over. Something must call this during a
    /// run: it is what ends a run at a limit, at the end of its finite sources or at a failure, and writes the report.
    bool wait(Duration timeout);
    /// Stops the run, if there is one, and waits for its end.
    void stop();
    /// Stops the run, and tells the nodes to leave.
    void shutdown();
    /// Shuts down and removes the workspace, as the destructor would.
    void release();

    [[nodiscard]] State state() const;
    /// This and the next two answer at once, also while a command waits for a node.
    [[nodiscard]] Value status() const;
    /// The modules' plots, of the current or the last run.
    [[nodiscard]] Value plots() const;
    /// Of the last run that ended. Null before that.
    [[nodiscard]] Value report() const;
    /// Of the current or the last run. Empty before that.
    [[nodiscard]] std::filesystem::path run_folder() const;

private:
    /// Shows in the status what a slow command is doing. It is made with `mutex_` held.
    class Busy {
    public:
        Busy(Controller& controller, const char* doing);
        Busy(const Busy&) = delete;
        Busy& operator=(const Busy&) = delete;
        ~Busy() { controller_.busy_ = nullptr; }

    private:
        Controller& controller_;
    };

    /// While the system is busy with this, nodes reset their status blocks, which must then not be read.
    static constexpr const char* busy_starting = "starting";

    static std::map<std::size_t, Value> specs_by_process(const Plan& plan);
    static void throw_if_any(const std::vector<std::string>& faults);

    // These need `change_mutex_`, and take `mutex_` themselves.
    void start_run();
    /// Replaces the processes, if one is dead or stuck and there is a launcher.
    void repair();
    void relaunch(Plan plan);

    // These need `mutex_`.
    /// Makes ready for the plan's nodes, and starts them if they are threads.
    void await_nodes();
    void start_embedded_nodes();
    [[nodiscard]] bool has_agents() const { return options_.launch == Launch::external && !plan_.hosts.empty(); }
    [[nodiscard]] NodeLinks& links() const;
    void allocate_and_connect(Duration timeout);
    /// Opens the gauges anew.
    void watch_modules();
    void dismiss_nodes();
    [[nodiscard]] bool is_damaged() const;
    /// Gives the nodes that are there their new settings. Returns whether all took them.
    bool retune(const Plan& plan);
    /// Stops a run that has reached a limit, and notes when to look again.
    void watch_limits();
    /// Leaves the status where it can be read without `mutex_`.
    void post_status() const;
    [[nodiscard]] Value make_status() const;
    [[nodiscard]] State state_of(const PlannedModule& module, const ModuleSnapshot& snapshot) const;

    void require(State state, std::string_view command) const;
    /// The module of that name, or its replicas.
    [[nodiscard]] std::vector<const PlannedModule*> modules_called(const std::string& name) const;
    [[nodiscard]] const Command& command_of(const std::string& module, const std::string& command) const;
    /// Returns a line for each that fails to carry it out.
    std::vector<std::string> command_running_nodes(const std::string& command, const Value& arguments);
    void switch_state(const std::string& command, State from, State to);
    /// Adds what the run's control knows to a status: of the run so far, else of the last.
    void describe_run(const std::vector<ModuleSnapshot>& modules, Value& status) const;
    /// One look at the run. Returns whether there is none any more.
    bool supervise();

    Plan plan_;
    ControllerOptions options_;
    Workspace workspace_;
    Keys keys_ = Keys::make();
    std::unique_ptr<LocalPost> post_;  ///< Null if the nodes are behind agents.
    std::shared_ptr<Fleet> fleet_;
    std::unique_ptr<NodeLinks> links_;  ///< Null until those agents are attached.
    std::vector<std::jthread> embedded_nodes_;

    // The mutexes are taken in this order.
    std::mutex change_mutex_;  ///< Held by a command of several steps.
    Launcher launcher_;

    mutable std::mutex mutex_;
    State state_ = State::booted;
    std::unique_ptr<Monitor> monitor_;
    AlarmActions alarm_actions_;
    std::unique_ptr<RunControl> run_;
    RunFolder last_run_;
    Value report_;
    RunLimits limits_;
    std::optional<std::uint64_t> runs_left_ = 0;  ///< After this one. Empty for no end.
    Stopwatch stopwatch_;
    RunProgress progress_;
    Duration next_look_{};

    /// Never held for long. A change of `monitor_`, `fleet_` or `report_` needs it too, so that either mutex will do to
    /// read them.
    mutable std::mutex board_mutex_;
    mutable Value posted_status_;
    std::atomic<const char*> busy_ = nullptr;

    std::unique_ptr<ClientServer> server_;  ///< Last, as its thread uses all the rest.
};

}  // namespace daqling
