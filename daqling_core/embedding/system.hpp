#pragma once

// The one header that an application includes. docs/embedding.md is its manual.

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "daqling_core/control/run_limits.hpp"
#include "daqling_core/control/state.hpp"
#include "daqling_core/embedding/inlet.hpp"
#include "daqling_core/embedding/outlet.hpp"
#include "daqling_core/module/registry.hpp"

namespace daqling {

class Embedded;

struct SystemOptions {
    std::filesystem::path output = "runs";
    /// Changes to the topology, of the form `MODULE.SETTING=VALUE`.
    std::vector<std::string> overrides;
    /// With any types of the application's own.
    Registry modules;
    /// How long a command may go without an answer, and a stop without progress.
    Duration patience = std::chrono::seconds{10};
    /// Where the rings lie.
    std::filesystem::path shared_memory = "/dev/shm";
};

/// Runs a topology on threads of this process. It installs no signal handler, and its threads take no signals. A
/// wrong topology or request throws `ConfigError`, and any other fault `Error`. Any thread may call any method.
class System {
public:
    /// Checks the topology, and makes its rings and sockets. The system is then `ready`.
    explicit System(const std::filesystem::path& topology, SystemOptions options = {});
    /// The same for a topology's text, whose paths start at the current folder.
    static System from_text(std::string topology, SystemOptions options = {});

    System(System&& other) noexcept = default;
    System& operator=(System&& other) noexcept;
    /// Stops the run, and leaves nothing but the runs' folders.
    ~System();

    /// Starts a run, or a series, and returns once data can be taken.
    void start(const RunLimits& limits = {});
    void pause();
    void resume();
    /// Ends the run and its series in good order. This and the next two return the `report`.
    Value stop();
    /// Until no run is going or due.
    Value wait();
    /// Starts and waits.
    Value run(const RunLimits& limits = {});
    /// As `wait`, for up to `timeout`. Returns whether that is so.
    bool wait_for(Duration timeout);

    /// Between runs: reads the topology again, with these further overrides. A refusal changes nothing.
    void configure(const std::vector<std::string>& overrides);
    /// Has a running module carry out one of its commands, and returns its answer.
    std::string send(const std::string& module, const std::string& command, const Value& arguments = Value::object());

    /// Of the module with this name. It serves for all runs.
    [[nodiscard]] Inlet inlet(const std::string& module) const;
    /// It gives what comes of one `start`: the last, or the next if there has been none since the last configuring.
    [[nodiscard]] Outlet outlet(const std::string& module) const;

    [[nodiscard]] State state() const;
    /// As `daq status --json`, without what only a process of `daq` has.
    [[nodiscard]] Value status() const;
    /// The modules' plots, of the current or the last run.
    [[nodiscard]] Value plots() const;
    /// Of the last run that ended. Null before that.
    [[nodiscard]] Value report() const;
    /// Of the current or the last run. Empty before that.
    [[nodiscard]] std::filesystem::path run_folder() const;

private:
    explicit System(std::shared_ptr<Embedded> embedded) : embedded_{std::move(embedded)} {}

    std::shared_ptr<Embedded> embedded_;
};

}  // namespace daqling
