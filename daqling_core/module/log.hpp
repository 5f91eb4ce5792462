#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>

#include "daqling_core/platform/clock.hpp"

namespace spdlog {
class logger;
}  // namespace spdlog

namespace daqling {

/// A module's log. It stays readable and cheap in a flood: beyond 20 lines in a second, lines are only counted.
class Log {
public:
    enum class Level : std::uint8_t { info, warning, error };

    /// With an empty `file`, the lines go nowhere.
    Log(const std::string& name, const std::filesystem::path& file);
    Log(const Log&) = delete;
    Log& operator=(const Log&) = delete;
    ~Log();

    template <typename... Args>
    void info(fmt::format_string<Args...> format, Args&&... args) {
        if (admit()) {
            write(Level::info, fmt::format(format, std::forward<Args>(args)...));
        }
    }

    template <typename... Args>
    void warning(fmt::format_string<Args...> format, Args&&... args) {
        if (admit()) {
            write(Level::warning, fmt::format(format, std::forward<Args>(args)...));
        }
    }

    /// Writes a line whatever the rate.
    void write(Level level, std::string_view line);

private:
    bool admit();
    void report_left_out();

    std::shared_ptr<spdlog::logger> logger_;
    Clock::time_point second_started_;
    std::uint64_t lines_this_second_ = 0;
};

}  // namespace daqling
