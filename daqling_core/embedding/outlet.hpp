#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "daqling_core/platform/clock.hpp"
#include "daqling_core/record/payloads.hpp"
#include "daqling_core/record/stored_record.hpp"

namespace daqling {

class Hatch;

/// An event that owns its data.
struct Event {
    std::uint64_t number = 0;
    Ticks timestamp = 0;
    Window window;
    std::uint64_t fired = 0;
    bool complete = true;
    bool cut = false;
    std::vector<Missing> missing;
    std::vector<StoredRecord> fragments;  ///< In the order in which the builder gave them.
};

/// The application's end of a module of type `outlet`. It is for one thread, and only one may be in use for a module.
/// Each call is empty at its timeout, and at once if its runs are over and all has been taken: `ended` tells which.
class Outlet {
public:
    static constexpr Duration for_ever = std::chrono::hours{24 * 365 * 100};

    /// It passes over records that lie outside events. Throws if no input has events.
    std::optional<Event> next_event(Duration timeout = for_ever);
    /// It passes over markers.
    std::optional<StoredRecord> next_record(Duration timeout = for_ever);
    /// All that has come, without a further copy: whole records in a row, with all markers but watermarks. It is valid
    /// until the next call.
    std::span<const std::byte> next_batch(Duration timeout = for_ever);

    [[nodiscard]] bool ended() const { return ended_; }
    /// Throws what `next_event` would.
    void require_events() const;
    /// Whether both give the same records.
    [[nodiscard]] bool shares_with(const Outlet& other) const { return hatch_ == other.hatch_; }

private:
    friend class Embedded;

    Outlet(std::shared_ptr<Hatch> hatch, std::string module, bool has_events)
        : hatch_{std::move(hatch)}, module_{std::move(module)}, has_events_{has_events} {}
    bool refill(Clock::time_point deadline);
    const Record* next(Clock::time_point deadline);

    std::shared_ptr<Hatch> hatch_;
    std::string module_;
    bool has_events_;
    std::vector<std::byte> batch_;
    std::size_t offset_ = 0;
    std::optional<Event> begun_;
    bool ended_ = false;
};

}  // namespace daqling
