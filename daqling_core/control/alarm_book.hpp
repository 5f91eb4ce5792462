#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "daqling_core/module/status.hpp"

namespace daqling {

/// Known by its module and its name.
struct Alarm : ModuleSnapshot::Alarm {
    std::string module;

    /// As the status and the report have it.
    [[nodiscard]] Value write() const;
};

/// The controller's own alarms of one run.
class AlarmBook {
public:
    using Key = std::pair<std::string, std::string>;  ///< The module, and the name.

    /// How long a condition must hold before its alarm is raised, and be gone before that clears.
    struct Delays {
        Duration raise{};
        Duration clear{};
    };

    /// One that is active keeps its text.
    void raise(const Key& key, std::string text);
    void clear(const Key& key);
    /// Brings the text of an active one up to date. That is no news.
    void reword(const Key& key, std::string text);

    /// Follows a condition. `describe` gives the text, and is called only if it holds.
    template <typename Describe>
    void follow(const Key& key, bool holds, Delays delays, Clock::time_point now, Describe describe) {
        if (!is_due(key, holds, holds ? delays.raise : delays.clear, now)) {
            return;
        }
        holds ? raise(key, describe()) : clear(key);
    }
    /// For a condition that cannot be judged now: the time that it has held is forgotten.
    void suspend(const Key& key) { changed_at_.erase(key); }

    [[nodiscard]] bool is_active(const Key& key) const;
    /// In the order in which they were first raised.
    [[nodiscard]] const std::vector<Alarm>& all() const { return alarms_; }

private:
    bool is_due(const Key& key, bool holds, Duration delay, Clock::time_point now);

    std::vector<Alarm> alarms_;
    std::map<Key, std::size_t> indices_;
    std::map<Key, Clock::time_point> changed_at_;  ///< Of the conditions that disagree with their alarms.
};

}  // namespace daqling
