#pragma once

#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "daqling_core/platform/clock.hpp"
#include "daqling_core/record/record.hpp"

namespace daqling {

/// Passes records between an application's threads and one module. An inlet's is open while that module runs, and
/// an outlet's until its series of runs is over.
class Hatch {
public:
    enum class Outcome : std::uint8_t { done, not_yet, closed };

    void open();
    /// What it holds can still be taken.
    void close();
    /// Without its limit, there is always room.
    void set_limited(bool is_limited);

    /// Waits up to `timeout` for room, and copies the record in.
    Outcome put(Header header, std::span<const std::byte> payload, Duration timeout);
    /// Waits up to `timeout` for records, and replaces `records` with all that it holds.
    Outcome take(std::vector<std::byte>& records, Duration timeout);

    /// Whether it has been full for this long, and no other thread that still lives has taken from it.
    [[nodiscard]] bool waits_for_this_thread(Duration time) const;

private:
    static constexpr std::size_t limit_bytes = 1U << 20U;

    mutable std::mutex mutex_;
    std::condition_variable changed_;
    std::vector<std::byte> records_;
    bool is_open_ = false;
    bool is_limited_ = true;
    std::optional<Clock::time_point> full_since_;
    std::weak_ptr<const void> taker_;
};

/// Those of one system, by the names of their modules.
class Hatches {
public:
    std::shared_ptr<Hatch> of(const std::string& module);
    /// Gives the module a new one, which is open. The former is closed, and lives on with those who hold it.
    void renew(const std::string& module);

private:
    std::mutex mutex_;
    std::map<std::string, std::shared_ptr<Hatch>> hatches_;
};

}  // namespace daqling
