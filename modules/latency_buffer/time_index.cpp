#include "modules/latency_buffer/time_index.hpp"

#include <algorithm>

namespace daqling {
namespace {

constexpr std::uint64_t stretch_bytes = 16U << 10U;
constexpr std::uint32_t stretch_records = 16;
/// For large records, and for those with much between them that is not indexed.
constexpr std::uint64_t longest_stretch_bytes = 128U << 10U;

Window hull(Window a, Window b) { return {std::min(a.begin, b.begin), std::max(a.end, b.end)}; }

}  // namespace

void TimeIndex::Times::add(Window time) {
    for (Window& window : std::span{windows_}.first(count_)) {
        if (time.begin <= window.end && window.begin <= time.end) {
            window = hull(window, time);
            return;
        }
    }
    for (Window& window : std::span{windows_}.first(count_)) {
        if (time.begin < window.begin) {
            std::swap(time, window);
        }
    }
    if (count_ < most) {
        windows_[count_++] = time;
        return;
    }
    // `time` is now the last of one too many, so the two that are closest become one.
    const auto after = [&](std::size_t index) { return index + 1 < most ? windows_[index + 1] : time; };
    const auto gap = [&](std::size_t index) { return saturating_subtract(after(index).begin, windows_[index].end); };
    std::size_t closest = most - 1;
    for (std::size_t index = 0; index + 1 < most; ++index) {
        closest = gap(index) < gap(closest) ? index : closest;
    }
    windows_[closest] = hull(windows_[closest], after(closest));
    for (std::size_t index = closest + 1; index < most; ++index) {
        windows_[index] = after(index);
    }
}

void TimeIndex::Times::add(const Times& other) {
    for (const Window time : std::span{other.windows_}.first(other.count_)) {
        add(time);
    }
}

bool TimeIndex::Times::overlap(Window window) const {
    return std::ranges::any_of(std::span{windows_}.first(count_), [&](Window time) { return time.overlaps(window); });
}

void TimeIndex::add(Stretch record, Window time) {
    const std::uint64_t enough = open_records_ >= stretch_records ? stretch_bytes : longest_stretch_bytes;
    if (open_records_ > 0 && record.begin - open_.begin >= enough) {
        close_stretch();
    }
    open_ = {open_records_++ == 0 ? record.begin : open_.begin, record.end};
    open_times_.add(time);
}

void TimeIndex::close_stretch() {
    std::uint64_t number = levels_[0].first + stretches_.size();
    for (auto& [first, entries] : levels_) {
        if (number == first + entries.size()) {
            entries.emplace_back();
        }
        entries.back().add(open_times_);
        number >>= bits_per_level;
    }
    stretches_.push_back(open_);
    open_times_ = {};
    open_records_ = 0;
}

void TimeIndex::forget_before(Position position) {
    std::uint64_t number = levels_[0].first;
    for (; !stretches_.empty() && stretches_.front().end <= position; stretches_.pop_front()) {
        ++number;
    }
    for (Level& level : levels_) {
        for (; level.first < number; ++level.first) {
            level.entries.pop_front();
        }
        number >>= bits_per_level;
    }
}

std::optional<TimeIndex::Stretch> TimeIndex::find(Window window, Position from, std::uint64_t& visited) const {
    const auto has_none = [&](std::size_t level, std::uint64_t stretch) {
        ++visited;
        return !levels_[level].entries[(stretch >> (bits_per_level * level)) - levels_[level].first].overlap(window);
    };
    const std::uint64_t first = levels_[0].first;
    const auto passed = std::ranges::upper_bound(stretches_, from, {}, &Stretch::end) - stretches_.begin();
    for (auto number = first + static_cast<std::uint64_t>(passed); number < first + stretches_.size();) {
        if (!has_none(0, number)) {
            return stretches_[number - first];
        }
        std::size_t level = 0;
        while (level + 1 < levels_.size() && has_none(level + 1, number)) {
            ++level;
        }
        number = ((number >> (bits_per_level * level)) + 1) << (bits_per_level * level);
    }
    return open_.end > from && open_times_.overlap(window) ? std::optional{open_} : std::nullopt;
}

}  // namespace daqling
