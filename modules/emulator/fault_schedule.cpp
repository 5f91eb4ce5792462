#include "modules/emulator/fault_schedule.hpp"

#include <algorithm>

namespace daqling {
namespace {

/// Going back from a counter of up to 1024 to 0 looks like a duplicate.
constexpr std::uint64_t packets_before_reset_shows = 1026;

/// A step of SplitMix64.
constexpr std::uint64_t mix(std::uint64_t value) {
    value += 0x9E3779B97F4A7C15;
    value = (value ^ (value >> 30U)) * 0xBF58476D1CE4E5B9;
    value = (value ^ (value >> 27U)) * 0x94D049BB133111EB;
    return value ^ (value >> 31U);
}

}  // namespace

FaultSchedule::FaultSchedule(const Faults& faults, const PacketFormat& format, const Settings& settings)
    : faults_{faults},
      settings_{settings},
      key_{mix(mix(settings.seed) + settings.source)},
      counter_range_{range_of(format.sequence)},
      has_span_{format.span > 0} {}

FaultSchedule::Fate FaultSchedule::next() {
    Fate fate{.fault = calm_ ? std::nullopt : choose(), .bytes = settings_.packet_bytes};
    if (fate.fault == Fault::reset) {
        counter_ = 0;
    } else if (fate.fault == Fault::truncate) {
        fate.bytes = 1 + static_cast<std::uint32_t>(mix(random_bits()) % (fate.bytes - 1));
    }
    fate.counter = counter_++;
    ++sequence_;
    return fate;
}

std::optional<Fault> FaultSchedule::choose() {
    auto fault = listed();
    if (sequence_ < silent_until_) {
        return Fault::silence;
    }
    if (!fault && sequence_ >= clean_until_) {
        fault = drawn();
    }
    if (fault) {
        clean_until_ = sequence_ + length_of(*fault) + margin;
        silent_until_ = fault == Fault::silence ? sequence_ + faults_.silence_length : 0;
    }
    return fault;
}

std::optional<Fault> FaultSchedule::listed() {
    std::optional<Fault> found;
    if (sequence_ < next_listed_) {
        return found;
    }
    next_listed_ = std::numeric_limits<std::uint64_t>::max();
    for (const auto fault : all_faults) {
        const auto& sequences = faults_.rule(fault).sequences;
        const auto here = std::ranges::equal_range(sequences, sequence_);
        if (!found && !here.empty()) {
            found = fault;
        }
        if (here.end() != sequences.end()) {
            next_listed_ = std::min(next_listed_, *here.end());
        }
    }
    return found;
}

std::optional<Fault> FaultSchedule::drawn() const {
    double draw = static_cast<double>(random_bits() >> 11U) * 0x1p-53;
    for (const auto fault : all_faults) {
        draw -= faults_.rule(fault).probability;
        if (draw < 0) {
            const bool fits = sequence_ + length_of(fault) + margin <= std::min(settings_.count, next_listed_);
            return fits && (fault != Fault::reset || reset_would_show()) ? std::optional{fault} : std::nullopt;
        }
    }
    return std::nullopt;
}

std::uint64_t FaultSchedule::length_of(Fault fault) const {
    if (fault == Fault::silence) {
        return faults_.silence_length;
    }
    return fault == Fault::reorder ? 2 : 1;
}

bool FaultSchedule::reset_would_show() const {
    if (!has_span_) {
        return counter_ >= packets_before_reset_shows;
    }
    // The time gives it away, unless the counter was about to wrap anyway.
    return counter_range_ == 0 || counter_ % counter_range_ != 0;
}

std::uint64_t FaultSchedule::random_bits() const { return mix(key_ ^ mix(sequence_)); }

}  // namespace daqling
