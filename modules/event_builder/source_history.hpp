#pragma once

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "daqling_core/record/payloads.hpp"

namespace daqling {

/// What fragments are matched by: a sequence or a time. Lining sources up may take it below 0, or above 64 bits.
__extension__ using Key = __int128;

inline constexpr Key lowest_key = -(Key{1} << 100U);
inline constexpr Key highest_key = Key{1} << 100U;

/// The multiple of `range` that brings `key` nearest to `reference`. A range of 0 never wraps.
inline Key line_up(Key key, Key reference, Key range) {
    if (range == 0) {
        return 0;
    }
    const Key distance = reference - key + range / 2;
    return distance - (distance % range + range) % range;
}

/// What a builder has read of one source so far, and so why that is not in an event.
class SourceHistory {
public:
    [[nodiscard]] bool has_begun() const { return newest_ != lowest_key; }
    [[nodiscard]] Key newest() const { return newest_; }
    /// What has been said of the time after its newest fragment.
    [[nodiscard]] std::optional<Absence> absence() const { return absence_; }

    /// `done` is the key up to which no event will ask any more.
    void add(Key key, bool after_resync, Key done) {
        if (key > newest_ && (after_resync || absence_)) {
            std::erase_if(holes_, [&](const Hole& hole) { return hole.before <= done; });
            holes_.push_back({newest_, key, std::exchange(absence_, std::nullopt).value_or(Absence::resync)});
        }
        first_ = std::min(first_, key);
        newest_ = std::max(newest_, key);
    }

    void note_absence(Absence reason) { absence_ = reason; }

    /// Notes that an event has left without it. One that is silent stays so until its next fragment, even if it ends.
    Absence miss(Key key, Absence beyond) {
        const Absence reason = key > newest_ && silent_after_ == newest_ ? Absence::silent : why_not_at(key, beyond);
        if (key > newest_ && reason == Absence::silent) {
            silent_after_ = newest_;
        }
        return reason;
    }

private:
    /// Why it has nothing at `key`. `beyond` is the reason to give if nothing is known of that time yet.
    [[nodiscard]] Absence why_not_at(Key key, Absence beyond) const {
        if (key > newest_) {
            const Absence reason = absence_.value_or(beyond);
            return has_begun() || reason == Absence::silent ? reason : Absence::not_started;
        }
        const auto hole = std::ranges::upper_bound(holes_, key, {}, &Hole::before);
        if (hole != holes_.end() && hole->after < key) {
            return hole->reason;
        }
        return key < first_ ? Absence::not_started : Absence::lost;
    }

    struct Hole {
        Key after;
        Key before;
        Absence reason;
    };

    Key first_ = highest_key;
    Key newest_ = lowest_key;
    std::optional<Key> silent_after_;
    std::optional<Absence> absence_;
    std::vector<Hole> holes_;
};

}  // namespace daqling
