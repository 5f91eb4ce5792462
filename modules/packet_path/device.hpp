#pragma once

#include <memory>
#include <string_view>

#include "daqling_core/module/context.hpp"
#include "modules/packet_path/burst.hpp"

namespace daqling {

/// One worker's share of a device, for one run.
class Receiver {
public:
    Receiver() = default;
    Receiver(const Receiver&) = delete;
    Receiver& operator=(const Receiver&) = delete;
    virtual ~Receiver() = default;

    /// Adds to its burst what is waiting, or some of it, and returns whether anything was. The packets stay where
    /// they are until `release`. IP fragments wait for each other by the clock of `now`.
    virtual bool receive(Duration now) = 0;
    virtual void release() {}
    /// Whether it can receive into its burst's `room`.
    [[nodiscard]] virtual bool can_use_room() const { return false; }
    /// Sleeps until something may have come, for at most `longest`.
    virtual void wait(Duration longest) = 0;
    /// Adds to its burst what it still holds.
    virtual void finish() {}
};

/// What was lost between the wire and the reader.
struct Drops {
    std::uint64_t kernel = 0;
    std::uint64_t card = 0;
    std::uint64_t damaged = 0;
    std::uint64_t other = 0;  ///< The device has a counter of its own for these.
    /// Of protocols that nobody here speaks; but some drivers count a full queue so too.
    std::uint64_t doubtful = 0;
};

/// Where a live reader's packets come from. It is open from configure to shutdown, and is used by the module's own
/// thread, beside the workers that use its receivers.
class Device {
public:
    Device() = default;
    Device(const Device&) = delete;
    Device& operator=(const Device&) = delete;
    virtual ~Device() = default;

    /// Says in the report how it works. Returns how many packets it has itself thrown away since the last run.
    virtual std::uint64_t begin_run(Context& context) = 0;
    /// Called after each `begin_run` that has returned, when no receiver is left.
    virtual void end_run() noexcept {}
    [[nodiscard]] virtual std::unique_ptr<Receiver> receiver(std::size_t worker, std::size_t workers, Burst& burst) = 0;

    /// Since the last call. It is called outside a turn, so it may take its time.
    virtual Drops new_drops() = 0;
    /// Called within a turn after each `new_drops` of a run, for counters of its own.
    virtual void update(Context& /*context*/) {}
    /// The setting that gives packets more room to wait.
    [[nodiscard]] virtual std::string_view buffer_setting() const { return "descriptors"; }
    /// Whether it holds some hundred microseconds of any card's traffic.
    [[nodiscard]] virtual bool has_deep_buffers() const { return false; }
    /// Whether one drop by the kernel may stand for many packets.
    [[nodiscard]] virtual bool drops_trains() const { return false; }
};

}  // namespace daqling
