#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "daqling_core/module/input.hpp"

namespace daqling {

/// Joins several inputs of events into one series. An event is never interrupted by another input's records, and the
/// events of a farm's replicas come by number.
///
/// A replica that filters cannot say that it has nothing to give. So an event waits only a second for lower numbers.
class EventOrder {
public:
    explicit EventOrder(Replica replica) : replica_{replica} {}

    /// Whether `record`, which `input` shows, is next. If so, the caller must pop it.
    [[nodiscard]] bool is_next(std::span<Input> inputs, std::size_t input, const Record& record, Duration now);
    /// Whether an event has come behind one of its farm with a higher number.
    [[nodiscard]] bool is_disturbed() const { return disturbed_; }

private:
    struct Lane {
        /// What lies before `waiting_until` has been in the ring since then.
        Duration waiting_since{};
        Position waiting_until = 0;
        /// It has kept another's producer waiting, and is not waited for until it gives an event.
        bool is_quiet = false;
    };

    bool may_open(std::span<Input> inputs, std::size_t input, std::uint64_t number, Duration now);

    Replica replica_;
    std::vector<Lane> lanes_;
    std::map<std::string, std::uint64_t> next_numbers_;  ///< By farm.
    bool disturbed_ = false;
};

}  // namespace daqling
