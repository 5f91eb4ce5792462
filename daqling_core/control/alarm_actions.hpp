#pragma once

#include <condition_variable>
#include <list>
#include <memory>
#include <mutex>
#include <thread>

#include "daqling_core/control/alarm_book.hpp"
#include "daqling_core/module/log.hpp"
#include "daqling_core/platform/child_process.hpp"
#include "daqling_core/topology/alarm_settings.hpp"

namespace daqling {

/// Runs the commands and calls the webhooks of alarms, on a thread of its own. It outlives runs.
///
/// An action hears of one alarm's changes in order, and of different alarms at the same time.
class AlarmActions {
public:
    /// An alarm has been raised, or has cleared.
    struct News {
        Alarm alarm;
        std::string system;
        std::uint64_t run = 0;
        std::filesystem::path folder;  ///< The run's.
    };

    AlarmActions() = default;
    AlarmActions(const AlarmActions&) = delete;
    AlarmActions& operator=(const AlarmActions&) = delete;
    ~AlarmActions() { finish(); }

    /// Returns at once. The outcome goes into the run's log of alarms.
    void post(const AlarmAction& action, const News& news);
    /// Waits for all that has been posted, for at most twice an action's timeout.
    void finish();

private:
    struct Delivery {
        AlarmAction action;
        News news;
        std::unique_ptr<ChildProcess> process;
        Clock::time_point deadline;
    };

    void work() noexcept;
    static void tend(std::list<Delivery>& deliveries, std::optional<Duration> finishing_for);
    /// Returns whether it is done with.
    static bool advance(Delivery& delivery);

    std::mutex mutex_;
    std::condition_variable posted_;
    std::list<Delivery> inbox_;
    std::optional<Clock::time_point> finishing_since_;
    std::thread thread_;
};

/// Writes a line into the log of alarms in a run's folder, if the disk takes it.
void log_alarm(const std::filesystem::path& run_folder, Log::Level level, std::string_view line) noexcept;

}  // namespace daqling
