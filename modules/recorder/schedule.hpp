#pragma once

#include <optional>
#include <vector>

#include "daqling_core/record/payloads.hpp"

namespace daqling {

/// The recordings that a run's commands have asked for, in the order of data time. No two overlap.
class Schedule {
public:
    /// Adds a recording, and returns the time that it covers; nothing if all of `wanted` is covered and past.
    ///
    /// One that has begun keeps what is past, and leaves the rest of its time to the new one. One that has not begun
    /// and is in the way becomes a part of the new one.
    std::optional<Window> add(Window wanted, Ticks now);
    /// Ends the recordings at `now`, and drops those that have not begun. Returns whether that is a change.
    bool stop(Ticks now);
    /// Notes that data have come to this one, which so keeps its place. Returns whether that is new.
    bool begin(std::size_t index);

    [[nodiscard]] std::size_t size() const { return windows_.size(); }
    [[nodiscard]] std::size_t begun() const { return begun_; }
    [[nodiscard]] Window at(std::size_t index) const { return windows_.at(index); }
    /// Whether it begins where the one before it ends.
    [[nodiscard]] bool continues(std::size_t index) const { return index > 0 && at(index - 1).end == at(index).begin; }

private:
    /// How many have begun, or begin before `time`.
    [[nodiscard]] std::size_t count_before(Ticks time) const;

    std::vector<Window> windows_;
    std::size_t begun_ = 0;
};

}  // namespace daqling
