#pragma once

#include <cmath>

#include "daqling_core/module/module.hpp"

namespace daqling {

/// The emulator's settings for a beam that comes and goes.
struct SpillSettings {
    std::optional<DataSpan> spill_length;
    DataSpan spill_gap;
    std::optional<std::uint32_t> spills;

    template <typename Settings>
    static void describe(Description<Settings>& module) {
        module
            .setting("spill_length", &SpillSettings::spill_length,
                     R"(For counter: send in bursts of this length, at "rate". Without it, there are no gaps.)")
            .at_least(1);
        module.setting("spill_gap", &SpillSettings::spill_gap, "The quiet time from one burst to the next.");
        module.setting("spills", &SpillSettings::spills, R"(End after this many bursts, or at "count" if sooner.)");
    }

    void check_spills(const PacketFormat& format, const Planner& planner) const {
        if (spill_length && format.name != "counter") {
            planner.refuse("spill_length", R"(has a "spill_length", which only the format "counter" has)");
        }
        if (!spill_length && (spills || spill_gap.ticks(format.clock_hz) > 0)) {
            planner.refuse(spills ? "spills" : "spill_gap", R"(needs a "spill_length" to send in bursts)");
        }
    }
};

/// Places rows on a grid of slots, one period apart, of which those between two spills stay empty.
class Spills {
public:
    Spills(const SpillSettings& settings, double clock_hz, double period) {
        const auto slots = [&](DataSpan span) {
            return static_cast<std::uint64_t>(
                std::min(std::round(static_cast<double>(span.ticks(clock_hz)) / period), 0x1p60));
        };
        if (settings.spill_length) {
            rows_ = std::max<std::uint64_t>(1, slots(*settings.spill_length));
            gap_ = slots(settings.spill_gap);
            if (settings.spills && *settings.spills <= count_ / rows_) {
                count_ = *settings.spills * rows_;
            }
        }
    }

    /// The rows of all spills.
    [[nodiscard]] std::uint64_t count() const { return count_; }
    [[nodiscard]] std::uint64_t slot_of(std::uint64_t row) const { return gap_ == 0 ? row : row + row / rows_ * gap_; }
    [[nodiscard]] std::uint64_t rows_before(std::uint64_t slot) const {
        return gap_ == 0 ? slot : slot / (rows_ + gap_) * rows_ + std::min(slot % (rows_ + gap_), rows_);
    }

private:
    std::uint64_t rows_ = 1;
    std::uint64_t gap_ = 0;
    std::uint64_t count_ = std::numeric_limits<std::uint64_t>::max();
};

}  // namespace daqling
