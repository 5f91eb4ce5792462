#pragma once

#include <vector>

#include "daqling_core/module/input.hpp"

namespace daqling {

/// Each reader counts the turns of a wrapping clock from its own first packet. This finds inputs that began in
/// different turns, whose times cannot be compared.
class TurnCheck {
public:
    /// Knows the `inputs` by their index there.
    explicit TurnCheck(const std::vector<Input*>& inputs);

    /// Call it for each record, before it is popped. Throws if that input began across a wrap from another.
    void see(std::size_t input, const Record& record) {
        if (starts_[input].is_awaited) {
            begin(starts_[input], record);
        }
    }

private:
    struct Start {
        const Input* input;
        std::uint64_t range = 0;
        bool is_awaited = false;
        Ticks time = 0;
    };

    void begin(Start& start, const Record& record);

    std::vector<Start> starts_;
};

}  // namespace daqling
