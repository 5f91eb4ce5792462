#pragma once

#include <deque>
#include <optional>

#include "daqling_core/record/payloads.hpp"

namespace daqling {

/// Knows whether the records of one source cover a window, and if not, why. It remembers holes and not records, so
/// its size does not depend on how much data there is.
class Coverage {
public:
    /// `at_first` is why nothing covers the time before the first record.
    explicit Coverage(Absence at_first) : at_first_{at_first} {}

    void add(const Header& record);
    /// A silence lasts until the next record, whatever else is said.
    void note_absence(Absence reason) { absence_ = absence_ == Absence::silent ? absence_ : reason; }
    /// Forgets the holes that no window from `time` on can meet.
    void forget_before(Ticks time);

    /// The gravest reason why `window` is not covered, if it is not. All records that begin before its end must have
    /// been added, unless the stream `has_ended`.
    [[nodiscard]] std::optional<Absence> judge(Window window, bool has_ended) const;

private:
    struct Hole {
        Window time;
        std::uint64_t first_sequence = 0;  ///< Of those that are missing in it.
        std::uint64_t end_sequence = 0;
        Absence reason = Absence::lost;
    };

    void fill(const Header& record);
    [[nodiscard]] std::optional<Absence> judge_tail(Window window, bool has_ended) const;

    Absence at_first_;
    std::deque<Hole> holes_;          ///< In order of sequence, and so of time.
    std::optional<Header> last_;      ///< The record with the highest sequence.
    std::optional<Absence> absence_;  ///< What has been said of the time after it.
    /// Its clock is coarser than its packets, so a lost one may have had the very time of a neighbour.
    bool shares_ticks_ = false;
};

}  // namespace daqling
