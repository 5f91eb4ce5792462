#pragma once

#include <optional>

#include "daqling_core/record/record.hpp"
#include "daqling_core/ring/ring.hpp"

namespace daqling {

/// Measures how much data time fits into some room, by the last one or two fillings of it.
class DepthGauge {
public:
    explicit DepthGauge(std::uint64_t room_bytes) : room_bytes_{room_bytes} {}

    /// Says that the data up to `position` reach `time`.
    void note(Position position, Ticks time) {
        now_ = {position, time};
        if (!older_) {
            older_ = newer_ = now_;
        } else if (position - newer_.position >= room_bytes_ && time > newer_.time) {
            older_ = newer_;
            newer_ = now_;
        }
    }

    /// Empty until time has moved.
    [[nodiscard]] std::optional<double> ticks() const {
        if (!older_ || now_.time == older_->time) {
            return std::nullopt;
        }
        return static_cast<double>(now_.time - older_->time) * static_cast<double>(room_bytes_) /
               static_cast<double>(now_.position - older_->position);
    }

private:
    struct Mark {
        Position position = 0;
        Ticks time = 0;
    };

    std::uint64_t room_bytes_;
    std::optional<Mark> older_;
    Mark newer_;
    Mark now_;
};

}  // namespace daqling
