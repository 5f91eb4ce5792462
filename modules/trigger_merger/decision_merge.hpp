#pragma once

#include <algorithm>
#include <optional>
#include <queue>
#include <tuple>
#include <vector>

#include "daqling_core/record/payloads.hpp"

namespace daqling {

/// Puts the decisions of several inputs into one order, and joins those that overlap.
class DecisionMerge {
public:
    static constexpr std::size_t max_inputs = 64;

    struct Entry {
        Decision decision;
        Ticks time = 0;
        SourceId input = 0;
    };

    /// Joins decisions as long as their window is no longer than `longest_joined`. With 0 it joins none.
    explicit DecisionMerge(Ticks longest_joined) : longest_joined_{longest_joined} {}

    /// The window must not begin before the watermark.
    void add(SourceId input, Ticks time, Window window) {
        unsorted_.push({{window, std::uint64_t{1} << input}, time, input});
    }

    /// Calls `emit` for each entry that no window from `watermark` on can precede or join.
    template <typename Emit>
    void advance(Ticks watermark, Emit emit) {
        watermark_ = watermark;
        for (; !unsorted_.empty() && is_settled(unsorted_.top()); unsorted_.pop()) {
            if (!join(unsorted_.top())) {
                if (open_) {
                    emit(*open_);
                }
                open_ = unsorted_.top();
            }
        }
        if (open_ && (longest_joined_ == 0 || open_->decision.window.end <= watermark)) {
            emit(*open_);
            open_.reset();
        }
    }

    /// No window that is emitted from now on begins earlier.
    [[nodiscard]] Ticks watermark() const { return open_ ? open_->decision.window.begin : watermark_; }
    [[nodiscard]] std::size_t size() const { return unsorted_.size(); }
    /// How many decisions have gone into another.
    [[nodiscard]] std::uint64_t joined() const { return joined_; }

private:
    struct Later {
        static auto key(const Entry& entry) {
            return std::tuple{entry.decision.window.begin, entry.time, entry.input, entry.decision.window.end};
        }
        bool operator()(const Entry& a, const Entry& b) const { return key(a) > key(b); }
    };

    [[nodiscard]] bool is_settled(const Entry& entry) const {
        return entry.decision.window.begin < watermark_ || watermark_ == end_of_time;
    }

    bool join(const Entry& next) {
        if (!open_ || !open_->decision.window.overlaps(next.decision.window)) {
            return false;
        }
        Window& window = open_->decision.window;
        const Ticks end = std::max(window.end, next.decision.window.end);
        if (end - window.begin > longest_joined_) {
            return false;
        }
        window.end = end;
        open_->decision.fired |= next.decision.fired;
        if (next.time < open_->time) {
            open_->time = next.time;
            open_->input = next.input;
        }
        ++joined_;
        return true;
    }

    Ticks longest_joined_;
    Ticks watermark_ = 0;
    std::priority_queue<Entry, std::vector<Entry>, Later> unsorted_;
    std::optional<Entry> open_;
    std::uint64_t joined_ = 0;
};

}  // namespace daqling
