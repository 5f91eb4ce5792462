#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "daqling_core/record/record.hpp"

// The payloads that the framework defines. All of them are stored in run files as they are laid out here.

namespace daqling {

/// A run of samples above threshold on one channel.
struct Hit {
    static constexpr std::uint16_t cut_short = 1;

    Ticks time_start = 0;
    SourceId source = 0;
    std::uint32_t channel = 0;
    std::uint16_t samples_over = 0;
    std::uint16_t samples_to_peak = 0;
    std::uint16_t adc_peak = 0;
    std::uint16_t flags = 0;
    std::uint32_t adc_integral = 0;
    std::uint32_t reserved = 0;

    bool operator==(const Hit&) const = default;
};
static_assert(sizeof(Hit) == 32);

/// The data time from `begin` up to, but not including, `end`.
struct Window {
    Ticks begin = 0;
    Ticks end = 0;

    static constexpr Window around(Ticks time, Ticks before, Ticks after) {
        return {saturating_subtract(time, before), saturating_add(time, after)};
    }

    [[nodiscard]] constexpr bool overlaps(Window other) const {
        return std::max(begin, other.begin) < std::min(end, other.end);
    }

    bool operator==(const Window&) const = default;
};

/// What a decision asks for, and why.
struct Decision {
    Window window;
    /// From a merger, a bit for each of its inputs that asked; from a trigger board, the bits of its field; else 0.
    std::uint64_t fired = 0;
};

struct EventOpening {
    Window window;
    std::uint64_t decision = 0;  ///< The number of the decision that asked for the event.
    std::uint64_t fired = 0;     ///< As in that decision.
};

/// Why a source has no data for some time. From `lost` on, data that should exist do not.
enum class Absence : std::uint32_t {
    not_started = 1,
    ended = 2,
    resync = 3,
    prescaled = 4,
    lost = 16,
    silent = 17,
    no_answer = 18,  ///< The buffer that holds the source did not answer.
};

constexpr bool is_loss(Absence absence) { return absence >= Absence::lost; }

/// A source that does not cover the whole window of an event.
struct Missing {
    SourceId source = 0;
    Absence reason = Absence::lost;

    bool operator==(const Missing&) const = default;
};

/// The largest payload that opens or closes an event of this many sources.
constexpr std::uint32_t largest_event_marker(std::size_t sources) {
    return static_cast<std::uint32_t>(std::max(sizeof(EventOpening), sources * sizeof(Missing)));
}

/// The flags of an `event_close` record with this payload.
constexpr std::uint16_t closing_flags(std::span<const Missing> missing) {
    if (missing.empty()) {
        return 0;
    }
    const bool loss = std::ranges::any_of(missing, is_loss, &Missing::reason);
    return loss ? flag::incomplete : flag::incomplete | flag::cut;
}

}  // namespace daqling
