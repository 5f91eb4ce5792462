#pragma once

#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "daqling_core/control/client_channel.hpp"
#include "daqling_core/control/monitor.hpp"
#include "daqling_core/control/node_links.hpp"
#include "daqling_core/control/run_control.hpp"
#include "daqling_core/control/run_folder.hpp"

namespace daqling {

enum class State : std::uint8_t { booted, ready, running, paused, error };

std::string name_of(State state);

enum class Launch : std::uint8_t {
    threads,   ///< The system runs its nodes itself, in this process.
    external,  ///< A launcher starts `node_command` for each of the plan's processes.
};

struct SystemOptions {
    std::filesystem::path output = "runs";
    Launch launch = Launch::threads;
    /// How long a command may go without an answer, and a stop without progress.
    Duration patience = std::chrono::seconds{10};
    std::filesystem::path shared_memory = "/dev/shm";
    /// Other processes of this user can find the system, and send it requests.
    bool serves_clients = false;
};

/// The controller of one topology, and its state machine:
///
///     booted -configure-> ready -start-> running <-pause, resume-> paused;  a run's end leads back to ready
///
/// A run that leaves a process dead or stuck ends in `error`, from which only `shutdown` leads on. A command that the
/// state does not allow, or that fails, throws `Error`. Any thread may call any method.
class System {
public:
    /// Throws if the plan's rings do not fit the shared memory. `registry` must outlive the system.
    System(Plan plan, const Registry& registry, SystemOptions options = {});
    System(const System&) = delete;
    System& operator=(const System&) = delete;
    ~System();

    [[nodiscard]] const Plan& plan() const { return plan_; }
    /// The system's private folder, in which a launcher may keep its own files. It is removed with the system.
    [[nodiscard]] const std::filesystem::path& workspace() const { return workspace_.folder(); }
    [[nodiscard]] std::vector<std::string> node_command(std::size_t process) const;

    /// Waits up to `timeout` for all processes to report. Returns the names of those that have not.
    std::vector<std::string> await_processes(Duration timeout);
    /// Makes the rings and loads the modules' types.
    void configure();

    /// Starts a run. If a module fails to start, the others are stopped, the report is written, and this throws.
    void start();
    void pause();
    void resume();
    /// Has a running module carry out one of its commands, and returns its answer. `arguments` is an object.
    /// A farm's name reaches all its replicas, whose answers come a line each. Throws `ConfigError` for a wrong
    /// request.
    std::string send(const std::string& module, const std::string& command, const Value& arguments);
    /// Tells the run to end, and returns at once. Without a run, or a second time, it does nothing.
    void request_stop(const std::string& reason = "it was told to stop");
    /// Watches over the run for up to `timeout`, and returns whether it is over. Something must call this during a
    /// run: it is what ends a run whose finite sources have ended or in which something failed, and writes the report.
    bool wait(Duration timeout);
    /// Stops the run, if there is one, and waits for its end.
    void stop();
    /// Stops the run, and tells the nodes to leave.
    void shutdown();
    /// Shuts down and removes the workspace, as the destructor would.
    void release();

    [[nodiscard]] State state() const;
    [[nodiscard]] Value status() const;
    /// The modules' plots, of the current or the last run.
    [[nodiscard]] Value plots() const;
    /// Of the last run that ended. Null before that.
    [[nodiscard]] Value report() const;
    /// Of the current or the last run. Empty before that.
    [[nodiscard]] std::filesystem::path run_folder() const;

private:
    void require(State state, std::string_view command) const;
    /// The module of that name, or its replicas.
    [[nodiscard]] std::vector<const PlannedModule*> modules_called(const std::string& name) const;
    [[nodiscard]] const Command& command_of(const std::string& module, const std::string& command) const;
    /// Carries out a client's request.
    Value serve(const Value& request);
    void switch_state(const std::string& command, State from, State to);
    /// One look at the run. Returns whether there is none any more.
    bool supervise();

    Plan plan_;
    const Registry& registry_;
    SystemOptions options_;
    Workspace workspace_;
    NodeLinks links_;
    std::vector<std::jthread> embedded_nodes_;

    mutable std::mutex mutex_;
    State state_ = State::booted;
    std::unique_ptr<Monitor> monitor_;
    std::unique_ptr<RunControl> run_;
    RunFolder last_run_;
    Value report_;
    std::unique_ptr<ClientServer> server_;  ///< Last, as its thread uses all the rest.
};

}  // namespace daqling
