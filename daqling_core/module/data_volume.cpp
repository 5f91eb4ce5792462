#include "daqling_core/module/data_volume.hpp"

#include <algorithm>
#include <bit>

#include "daqling_core/module/setting_types.hpp"

namespace daqling {

double DataVolume::bytes_in(Ticks ticks) const {
    // Wherever it begins, a time of up to 2^k ticks meets at most two intervals of that length.
    const auto level = static_cast<std::size_t>(std::bit_width(saturating_subtract(ticks, 1)));
    const std::uint64_t peak = peak_bytes.empty() ? 0 : peak_bytes[std::min(level, peak_bytes.size() - 1)];
    return static_cast<double>(ticks) * bytes_per_tick + static_cast<double>(2 * peak + extra_bytes);
}

DataVolume& DataVolume::operator+=(const DataVolume& other) {
    bytes_per_tick += other.bytes_per_tick;
    extra_bytes += other.extra_bytes;
    peak_bytes.resize(std::max(peak_bytes.size(), other.peak_bytes.size()));
    std::transform(other.peak_bytes.begin(), other.peak_bytes.end(), peak_bytes.begin(), peak_bytes.begin(),
                   std::plus{});
    return *this;
}

DataVolume DataVolume::read(const Value& value) {
    return {value.at("bytes_per_tick").as_number(),
            SettingType<std::vector<std::uint64_t>>::read(value.at("peak_bytes")),
            value.at("extra_bytes").as_integer<std::uint64_t>()};
}

Value DataVolume::write() const {
    return Value::object(
        {{"bytes_per_tick", bytes_per_tick}, {"peak_bytes", Value::list_of(peak_bytes)}, {"extra_bytes", extra_bytes}});
}

void PeakMeter::add(Ticks time, std::uint64_t bytes) {
    close_below(static_cast<std::size_t>(std::bit_width(time ^ last_time_)));
    last_time_ = time;
    current_[0] += bytes;
}

DataVolume PeakMeter::finish() {
    close_below(levels);
    return {.peak_bytes = {peak_.begin(), peak_.end()}};
}

void PeakMeter::close_below(std::size_t level) {
    for (std::size_t k = 0; k < level; ++k) {
        peak_[k] = std::max(peak_[k], current_[k]);
        current_[k + 1] += std::exchange(current_[k], 0);
    }
}

}  // namespace daqling
