#include "modules/recorder/schedule.hpp"

#include <algorithm>

namespace daqling {

std::optional<Window> Schedule::add(Window wanted, Ticks now) {
    const Ticks handover = std::max(now, wanted.begin);
    const std::size_t place = count_before(handover);
    if (place > 0) {
        Window& earlier = windows_[place - 1];
        const Ticks split = std::clamp(handover, earlier.begin, earlier.end);
        if (wanted.end <= split) {
            return std::nullopt;
        }
        wanted = {std::max(wanted.begin, split), std::max(wanted.end, earlier.end)};
        earlier.end = split;
    }
    const auto first = windows_.begin() + static_cast<std::ptrdiff_t>(place);
    auto last = first;
    for (; last != windows_.end() && last->begin < wanted.end; ++last) {
        wanted.end = std::max(wanted.end, last->end);
    }
    windows_.insert(windows_.erase(first, last), wanted);
    return wanted;
}

bool Schedule::stop(Ticks now) {
    const bool had_more = !windows_.empty() && windows_.back().end > now;
    windows_.resize(count_before(now));
    for (auto& window : windows_) {
        window.end = std::clamp(now, window.begin, window.end);
    }
    return had_more;
}

bool Schedule::begin(std::size_t index) {
    const bool is_new = index >= begun_;
    begun_ = std::max(begun_, index + 1);
    return is_new;
}

std::size_t Schedule::count_before(Ticks time) const {
    const auto later = std::ranges::lower_bound(windows_, time, {}, &Window::begin);
    return std::max(begun_, static_cast<std::size_t>(later - windows_.begin()));
}

}  // namespace daqling
