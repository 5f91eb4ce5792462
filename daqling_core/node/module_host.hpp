#pragma once

#include <any>
#include <atomic>
#include <deque>
#include <future>
#include <memory>
#include <optional>
#include <set>
#include <thread>
#include <vector>

#include "daqling_core/module/module.hpp"
#include "daqling_core/node/doze.hpp"

namespace daqling {

/// How the note begins that a restartable module leaves when it throws.
inline constexpr std::string_view note_of_a_failed_life = "failed: ";

/// Owns one module's thread and loop, and catches its exceptions. Its methods are for the node's command thread.
class ModuleHost {
public:
    /// Things to tell a running module. All but `pause` hold for the rest of the run.
    enum Order : std::uint8_t {
        pause = 1,
        stop = 2,    ///< A source that does not listen ends; others go on until their inputs end.
        abort = 4,   ///< End now: take the inputs as ended, and wait for no space.
        quit = 8,    ///< The process is about to leave, which fails the run.
        close = 16,  ///< As `stop`, for a reader that listens.
        leave = 32,  ///< End now, and leave the rest of the run to a successor.
    };

    struct Producer {
        std::shared_ptr<Ring> ring;
        Doorbell* doorbell = nullptr;
    };

    /// Where a restarted module comes into the run.
    struct Restart {
        std::uint32_t number = 0;
        Duration elapsed{};
    };

    /// The modules whose processes are restarted when they fail.
    using Restartable = std::set<std::string>;

    ModuleHost(ModuleSpec spec, const ModuleType& type, std::shared_ptr<Status> status);
    ModuleHost(const ModuleHost&) = delete;
    ModuleHost& operator=(const ModuleHost&) = delete;
    ~ModuleHost();

    [[nodiscard]] const ModuleSpec& spec() const { return spec_; }

    /// `producers` go with the spec's inputs. `ring` is null for a module without an output.
    void connect(std::vector<Producer> producers, std::shared_ptr<Ring> ring, std::vector<Doorbell*> consumers);
    /// Has this module, which runs in line, take the packets of `source`. Both are connected.
    void run_within(ModuleHost& source);

    /// Between runs, takes a spec that needs the same ring, links, status block and resource.
    void retune(ModuleSpec spec);
    /// Resets the counters and attaches the inputs, so that nothing written from now on is missed.
    /// With a `restart`, it takes over the counters instead.
    void prepare(std::shared_ptr<const RunInfo> run, const Restartable& restartable,
                 std::optional<Restart> restart = {});
    /// Makes the module and runs it, on a new thread. Its status block shows how that goes.
    void start();
    /// A module that is told to stop before it has started ends its run at once.
    void give(Order order);
    void withdraw(Order order);
    /// Has the module carry out a command between two steps. The result is its answer, or what it has refused with.
    [[nodiscard]] std::future<std::string> send(const std::string& name, const Value& arguments);
    /// Whether its thread has not finished.
    [[nodiscard]] bool active() const;
    [[nodiscard]] Phase phase() const { return shared().phase; }
    [[nodiscard]] bool is_restartable() const { return is_restartable_; }

private:
    /// What lives for one run.
    struct Run {
        Run(const ModuleSpec& spec, std::shared_ptr<const RunInfo> run_info, Status& status);

        std::shared_ptr<const RunInfo> info;
        Log log;
        Context::Driver driver;
        Doze doze{driver.context()};
    };

    using Mail = std::packaged_task<std::string(Module*)>;

    void work() noexcept;
    void note_failure(std::string_view text);
    void loop(Module& module);
    void hear_orders();
    void carry_out_commands(Module& module);
    std::deque<Mail> take_mail();
    void keep_house();
    void note_cpu_time();
    void wait_for_input(std::optional<Duration> wake_after);
    void wait_for_space(std::size_t bytes);
    void wait_for_space_in_line(std::size_t bytes);
    void end_run(Phase phase);
    [[nodiscard]] Status::Shared& shared() const { return status_->shared(); }

    ModuleSpec spec_;
    const ModuleType& type_;
    std::any settings_;
    std::any resource_;
    std::shared_ptr<Status> status_;
    std::vector<Producer> producers_;
    std::unique_ptr<RingWriter> writer_;
    std::shared_ptr<InLineLink> from_source_;  ///< If it runs in line.
    std::shared_ptr<Status> source_status_;
    std::vector<std::shared_ptr<InLineLink>> to_in_line_;
    std::atomic<std::uint8_t> orders_ = 0;
    std::mutex mail_mutex_;
    std::deque<Mail> mail_;
    std::atomic<bool> has_mail_ = false;
    /// The run whose output it has left open for a successor. Under `mail_mutex_`.
    std::optional<std::uint64_t> unfinished_run_;
    bool is_restartable_ = false;
    std::vector<bool> restartable_producers_;
    std::optional<Restart> restart_;
    Duration cpu_time_before_{};

    // The module's thread has these to itself while it runs.
    std::unique_ptr<Run> run_;
    std::uint8_t heard_ = 0;
    Clock::time_point next_housekeeping_;

    std::thread thread_;
};

}  // namespace daqling
