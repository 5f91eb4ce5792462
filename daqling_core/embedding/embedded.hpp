#pragma once

#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>

#include "daqling_core/control/controller.hpp"
#include "daqling_core/embedding/system.hpp"
#include "daqling_core/module/hatch.hpp"

namespace daqling {

/// What a `System` and its inlets share: the controller, and the thread that watches over its runs.
class Embedded {
public:
    using MakePlan = std::function<Plan(const Registry&, const std::vector<std::string>& overrides)>;

    Embedded(MakePlan make_plan, SystemOptions options);

    [[nodiscard]] Controller& controller() { return controller_; }
    /// Unlike the controller's, it never waits for a command.
    [[nodiscard]] std::shared_ptr<const Plan> plan() const;
    /// These two throw unless the module is of that type.
    [[nodiscard]] std::shared_ptr<Hatch> inlet(const std::string& module) const;
    [[nodiscard]] Outlet outlet(const std::string& module) const;

    void start(const RunLimits& limits);
    void configure(const std::vector<std::string>& overrides);
    /// Throws if a run of the series could not start.
    bool wait_for(Duration timeout);
    void stop();
    void release();

    /// Calls `attempt`, with a time that it may wait, until it returns true. Returns false at the timeout.
    /// Throws if an outlet holds the system up, and only this thread could change that.
    template <typename Attempt>
    bool await(Duration timeout, Attempt attempt) const {
        constexpr Duration slice = std::chrono::milliseconds{100};
        for (Duration left = timeout; !attempt(std::min(left, slice)); left -= slice) {
            refuse_deadlock();
            if (left <= slice) {
                return false;
            }
        }
        return true;
    }

private:
    void refuse_deadlock() const;
    void renew_outlets();
    void close_outlets();
    void await_end_of_series(const char* wish);
    void watch(const std::stop_token& token) noexcept;
    [[nodiscard]] bool is_in_series() const { return series_ended_ != series_started_; }

    MakePlan make_plan_;
    SystemOptions options_;
    std::shared_ptr<Hatches> hatches_ = std::make_shared<Hatches>();

    std::mutex command_mutex_;  ///< Taken first.
    mutable std::mutex mutex_;
    std::condition_variable_any series_changed_;
    std::shared_ptr<const Plan> plan_;
    std::uint64_t series_started_ = 0;
    std::uint64_t series_ended_ = 0;
    std::exception_ptr fault_;
    bool are_outlets_used_ = false;  ///< Under `command_mutex_`.

    Controller controller_;
    std::jthread watcher_;
};

}  // namespace daqling
