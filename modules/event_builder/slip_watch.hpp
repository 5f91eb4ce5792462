#pragma once

#include <optional>
#include <span>
#include <unordered_map>
#include <utility>
#include <vector>

#include "daqling_core/record/record.hpp"

namespace daqling {

/// Notices a source that has slipped by a trigger: its sequence agrees with the others', and its time does not.
///
/// With a tolerance, that is any source further than that from the median. Without, the clocks may be unrelated, so it
/// takes more: in three events in a row, the source has the time that the others have in the event before or after.
class SlipWatch {
public:
    struct Stamp {
        SourceId source = 0;
        Ticks time = 0;
    };

    struct Change {
        SourceId source = 0;
        bool has_slipped = false;
        Stamp reference;
        Ticks time = 0;
    };

    explicit SlipWatch(std::optional<Ticks> tolerance) : tolerance_{tolerance} {}

    /// Whether an event whose times lie between these is plainly sound. Any other must go to `judge`.
    [[nodiscard]] bool passes(Ticks earliest, Ticks latest) {
        const Ticks tolerance = tolerance_.value_or(saturating_subtract(earliest, last_reference_) / 64);
        if (!suspects_.empty() || saturating_subtract(latest, earliest) > tolerance) {
            return false;
        }
        last_reference_ = earliest;
        return true;
    }

    /// Returns who has slipped, or come back, with this event.
    std::vector<Change> judge(std::span<Stamp> event);
    [[nodiscard]] bool any_has_slipped() const { return slipped_ > 0; }

private:
    struct Suspect {
        Ticks last_time = 0;
        Ticks last_reference = 0;
        std::uint32_t streak = 0;
        bool has_slipped = false;
    };

    std::optional<Ticks> tolerance_;
    Ticks last_reference_ = 0;
    std::unordered_map<SourceId, Suspect> suspects_;
    std::size_t slipped_ = 0;
};

}  // namespace daqling
