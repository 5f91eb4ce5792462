#include "modules/hit_finder/hit_finder.hpp"

#include <algorithm>
#include <utility>

namespace daqling {

HitFinder::HitFinder(const HitSettings& settings, const wib::Layout& layout, std::span<const ChannelSettings> channels,
                     SourceId source)
    : layout_{layout}, freeze_after_{settings.freeze_after}, has_pedestals_{settings.pedestal_start.has_value()} {
    for (std::size_t first = 0; first < layout.channels; first += block_channels) {
        blocks_.emplace_back(settings, channels.subspan(first).first<block_channels>(), source);
    }
}

void HitFinder::process(wib::Frame frame, Ticks timestamp, std::vector<Hit>& hits, const std::byte* next) {
    if (has_pedestals_) {
        search(frame, timestamp, hits, next);
        return;
    }
    waiting_.push_back({{frame.begin(), frame.end()}, timestamp});
    if (waiting_.size() * layout_.samples >= samples_for_median) {
        start_at_medians(hits);
    }
}

void HitFinder::search(wib::Frame frame, Ticks timestamp, std::vector<Hit>& hits, const std::byte* next) {
    first_time_ = first_time_.value_or(timestamp);
    const bool freezes = saturating_subtract(timestamp, *first_time_) >= freeze_after_;
    Block block{.row_stride = layout_.row_stride,
                .samples = layout_.samples,
                .is_packed = layout_.value_bits == wib::adc_bits,
                .ahead = reinterpret_cast<std::uintptr_t>(next != nullptr ? next : frame.data())};
    for (std::size_t index = 0; index < blocks_.size(); ++index) {
        block.first_row = &frame[layout_.first_row + index * block_channels * layout_.value_bits / 8];
        blocks_[index].state().is_frozen |= freezes;
        blocks_[index].process(block, timestamp, hits);
        block.ahead += layout_.samples * sizeof(ChannelRow);
    }
}

void HitFinder::start_at_medians(std::vector<Hit>& hits) {
    std::vector<std::int16_t> values(std::min(samples_for_median, waiting_.size() * layout_.samples));
    const auto median = values.begin() + static_cast<std::ptrdiff_t>(values.size() / 2 - 1);
    for (std::size_t channel = 0; channel < layout_.channels; ++channel) {
        for (std::size_t sample = 0; sample < values.size(); ++sample) {
            values[sample] = layout_.adc(waiting_[sample / layout_.samples].frame, sample % layout_.samples, channel);
        }
        std::ranges::nth_element(values, median);
        blocks_[channel / block_channels].state().pedestal[channel % block_channels] = *median;
    }
    has_pedestals_ = true;
    for (const auto& [frame, timestamp] : std::exchange(waiting_, {})) {
        search(frame, timestamp, hits, nullptr);
    }
}

void HitFinder::interrupt(std::vector<Hit>& hits) {
    if (!waiting_.empty()) {
        start_at_medians(hits);
    }
    for (auto& block : blocks_) {
        block.interrupt(hits);
    }
}

Ticks HitFinder::earliest_open() const {
    Ticks earliest = waiting_.empty() ? end_of_time : waiting_.front().timestamp;
    for (const auto& block : blocks_) {
        earliest = std::min(earliest, block.earliest_open());
    }
    return earliest;
}

}  // namespace daqling
