#include "daqling_core/module/turn_check.hpp"

#include "daqling_core/platform/error.hpp"

namespace daqling {

TurnCheck::TurnCheck(const std::vector<Input*>& inputs) {
    for (const Input* input : inputs) {
        const Stream& stream = input->stream();
        const bool has_data_time = stream.content != Content::decisions && !stream.groups.empty();
        const std::uint64_t range = has_data_time ? range_of(stream.groups.front().format.timestamp) : 0;
        starts_.push_back({input, range, range != 0});
    }
}

void TurnCheck::begin(Start& start, const Record& record) {
    if (record.kind != Kind::watermark && (!record.is_data() || record.has(flag::mistimed))) {
        return;
    }
    for (const Start& other : starts_) {
        if (other.is_awaited || other.range != start.range) {
            continue;
        }
        // A board may be switched on long after the others. It then belongs where they are now.
        const bool both_live = start.input->is_fed_live() && other.input->is_fed_live();
        const Ticks time = std::max(other.time, both_live ? other.input->stated_watermark() : 0);
        if (std::max(time, record.timestamp) - std::min(time, record.timestamp) > start.range / 2) {
            throw Error{R"("{}" begins at tick {}, when "{}" is at {}: their clock has wrapped in between, so their )"
                        R"(times cannot be matched. Start the run again, or give their sources to one reader)",
                        start.input->name(), record.timestamp, other.input->name(), time};
        }
    }
    start.is_awaited = false;
    start.time = record.timestamp;
}

}  // namespace daqling
