#include "daqling_core/control/alarm_book.hpp"

#include "daqling_core/control/report.hpp"

namespace daqling {

Value Alarm::write() const {
    return Value::object({{"module", module},
                          {"name", name},
                          {"text", text},
                          {"active", active},
                          {"times", times},
                          {"raised", iso_time(first_raised)},
                          {"cleared", active ? Value{} : iso_time(last_change)}});
}

void AlarmBook::raise(const Key& key, std::string text) {
    const auto now = std::chrono::system_clock::now();
    const auto [entry, is_new] = indices_.emplace(key, alarms_.size());
    if (is_new) {
        alarms_.push_back({{.name = key.second, .first_raised = now}, key.first});
    }
    if (Alarm& alarm = alarms_[entry->second]; !std::exchange(alarm.active, true)) {
        alarm.text = std::move(text);
        alarm.last_change = now;
        ++alarm.times;
    }
}

void AlarmBook::clear(const Key& key) {
    if (is_active(key)) {
        Alarm& alarm = alarms_[indices_.at(key)];
        alarm.active = false;
        alarm.last_change = std::chrono::system_clock::now();
    }
}

void AlarmBook::reword(const Key& key, std::string text) {
    if (is_active(key)) {
        alarms_[indices_.at(key)].text = std::move(text);
    }
}

bool AlarmBook::is_active(const Key& key) const {
    const auto entry = indices_.find(key);
    return entry != indices_.end() && alarms_[entry->second].active;
}

bool AlarmBook::is_due(const Key& key, bool holds, Duration delay, Clock::time_point now) {
    const bool differs = holds != is_active(key);
    const bool due = differs && now - changed_at_.emplace(key, now).first->second >= delay;
    if (due || !differs) {
        changed_at_.erase(key);
    }
    return due;
}

}  // namespace daqling
