#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "daqling_core/config/diagnostics.hpp"
#include "daqling_core/platform/clock.hpp"

namespace daqling {

/// The names of the controller's own alarms. Topologies and users' scripts rely on them.
namespace alarm_name {
inline constexpr const char* dead_process = "dead process";
inline constexpr const char* absent_host = "absent host";
inline constexpr const char* failed_module = "failed module";
inline constexpr const char* failed_run = "failed run";
inline constexpr const char* stuck_module = "stuck module";
inline constexpr const char* silent_source = "silent source";
inline constexpr const char* loss = "loss";
inline constexpr const char* ring_nearly_full = "ring nearly full";
inline constexpr const char* disk_nearly_full = "disk nearly full";
inline constexpr const char* unknown_counter = "unknown counter";
}  // namespace alarm_name

/// Raises the alarm of its name while a counter, or the rate at which that grows, is out of bounds.
struct AlarmRule {
    std::string name;
    Place place;
    std::string module;  ///< A farm's name stands for the sum over its replicas.
    std::string counter;
    bool of_rate = false;
    std::optional<double> above;
    std::optional<double> below;
    Duration lasting{};
    Duration over = std::chrono::seconds{1};  ///< The time over which a rate is taken.
    std::string text;
};

/// A command or a webhook, and the alarms that set it off.
struct AlarmAction {
    std::string name;
    std::vector<std::string> command;  ///< Empty for a webhook.
    std::filesystem::path directory;
    std::string webhook;               ///< It may hold a token, so it is never shown.
    std::vector<std::string> alarms;   ///< Names and patterns. Empty means all.
    std::vector<std::string> modules;  ///< Empty means all.
    bool on_raised = true;
    bool on_cleared = false;
    Duration timeout = std::chrono::seconds{10};

    [[nodiscard]] bool is_for(const std::string& module, const std::string& alarm) const;
    /// `text` without those parts of the webhook's URL that may be secret.
    [[nodiscard]] std::string without_secrets(std::string text) const;
};

/// The `alarms` of a topology, without what is not enabled.
struct AlarmSettings {
    /// The names of modules and replicas, and whether each is enabled.
    using Modules = std::map<std::string, bool>;

    std::vector<AlarmRule> rules;
    std::vector<AlarmAction> actions;

    static AlarmSettings read(const Value& value, const Modules& modules, Diagnostics& diagnostics);
    /// For the resolved topology, which goes into every run file: a webhook has only its host, and is not enabled.
    [[nodiscard]] Value write() const;
};

}  // namespace daqling
