#pragma once

#include <algorithm>
#include <deque>
#include <queue>
#include <vector>

#include "daqling_core/record/record.hpp"

namespace daqling {

/// Finds the times at which enough hits fall into a sliding window. Hits may come in any order ahead of the watermark.
class Coincidence {
public:
    struct Rule {
        std::uint32_t min_hits = 1;
        Ticks window = 1;
        Ticks dead_time = 0;  ///< Hits are ignored for this long after a decision's time.
    };

    explicit Coincidence(const Rule& rule) : rule_{rule} {}

    /// Returns false, and ignores the hit, if it is behind the watermark.
    bool add(Ticks time) {
        if (time < watermark_) {
            return false;
        }
        unsorted_.push(time);
        return true;
    }

    /// Takes the hits before `watermark` in order, and calls `decide` with the time of each decision.
    template <typename Decide>
    void advance(Ticks watermark, Decide decide) {
        watermark_ = watermark;
        for (; !unsorted_.empty() && unsorted_.top() < watermark; unsorted_.pop()) {
            const Ticks time = unsorted_.top();
            if (time < ignore_before_) {
                continue;
            }
            forget_outside_window_of(time);
            counted_.push_back(time);
            if (counted_.size() >= rule_.min_hits) {
                decide(counted_.front());
                ignore_before_ = std::max(saturating_add(counted_.front(), rule_.dead_time), time + 1);
                counted_.clear();
            }
        }
        forget_outside_window_of(watermark);
    }

    /// No decision from now on can have an earlier time.
    [[nodiscard]] Ticks earliest_undecided() const { return counted_.empty() ? watermark_ : counted_.front(); }

private:
    void forget_outside_window_of(Ticks time) {
        while (!counted_.empty() && time - counted_.front() >= rule_.window) {
            counted_.pop_front();
        }
    }

    Rule rule_;
    Ticks watermark_ = 0;
    Ticks ignore_before_ = 0;
    std::priority_queue<Ticks, std::vector<Ticks>, std::greater<>> unsorted_;
    std::deque<Ticks> counted_;
};

}  // namespace daqling
