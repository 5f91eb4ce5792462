#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "daqling_core/module/input.hpp"

namespace daqling {

/// Finds the gaps in data time at which a new file begins. An input that has crossed one waits in its ring for the
/// others, so that each file has one burst of them all.
class GapWatch {
public:
    GapWatch(Ticks longest_gap, std::span<Input> inputs) : gap_{longest_gap}, inputs_{inputs}, next_(inputs.size()) {}

    /// Whether the record that an input shows belongs into the current file.
    bool admits(std::size_t input, const Record& record) {
        const bool is_loose = record.is_data() && !inputs_[input].is_within_event();
        if ((!is_loose && record.kind != Kind::event_open) || record.has(flag::mistimed)) {
            return true;
        }
        if (record.timestamp > limit()) {
            next_[input] = record.timestamp;
            return false;
        }
        next_[input].reset();
        has_data_ = true;
        reached_ = std::max(reached_, record.end() - 1);
        return true;
    }

    /// Lets the waiting inputs go on, if the burst is over. Returns whether it did.
    bool cross(Duration now) {
        Ticks earliest = end_of_time;
        bool any_waits = false;
        bool all_are_past = true;
        bool is_pressed = false;
        for (std::size_t index = 0; index < inputs_.size(); ++index) {
            const Input& input = inputs_[index];
            if (const auto next = next_[index]) {
                earliest = std::min(earliest, *next);
                any_waits = true;
                is_pressed = is_pressed || input.unreleased_bytes() > input.ring_bytes() / 2;
            } else if (input.is_within_event() || input.watermark() <= limit()) {
                if (!input.is_drained()) {
                    return false;
                }
                all_are_past = false;
            }
        }
        if (!any_waits || earliest <= limit()) {
            waiting_since_.reset();
            return false;
        }
        waiting_since_ = waiting_since_.value_or(now);
        if (!all_are_past && !is_pressed && now - *waiting_since_ < patience) {
            return false;
        }
        waiting_since_.reset();
        reached_ = earliest;
        return true;
    }

    /// Whether anything has been admitted.
    [[nodiscard]] bool has_data() const { return has_data_; }

private:
    static constexpr Duration patience = std::chrono::seconds{5};

    [[nodiscard]] Ticks limit() const { return saturating_add(reached_, gap_); }

    Ticks gap_;
    std::span<Input> inputs_;
    std::vector<std::optional<Ticks>> next_;  ///< For each input that waits, the time at which it goes on.
    Ticks reached_ = 0;
    bool has_data_ = false;
    std::optional<Duration> waiting_since_;
};

}  // namespace daqling
