#pragma once

#include <vector>

#include "daqling_core/module/context.hpp"

namespace daqling {

/// Spares a module that shares its cores the cost of being woken for every small batch: while they come densely, it
/// sleeps by the clock. It does not if that could hold a producer back, or while decisions or events pass through it.
class Doze {
public:
    static constexpr Duration length = std::chrono::microseconds{200};

    explicit Doze(Context& context) : context_{context}, records_out_{context.counter("records_out")} {}

    /// To be called each time that the module has nothing to do.
    [[nodiscard]] bool is_due();

private:
    Context& context_;
    Counter records_out_;
    std::uint64_t last_records_out_ = 0;
    std::vector<Position> last_heads_;
    Clock::time_point last_call_;
    bool has_dozed_ = false;
};

}  // namespace daqling
