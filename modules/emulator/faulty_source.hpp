#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "daqling_core/module/module.hpp"
#include "modules/emulator/fault_schedule.hpp"

namespace daqling {

/// What the faulty sources of an emulator count together.
struct FaultCounters {
    explicit FaultCounters(Context& context);

    Counter malformed;
    Counter malformed_out;
    std::vector<Counter> injected;  ///< By `Fault`.
};

/// Does to one source's packets what its schedule says, and writes them with the flags and accounts that a reader would
/// give them. Unlike a reader it also writes the malformed ones, so that a sender can pass them on.
class FaultySource {
public:
    /// The watermark must stay this many rows behind. A source that does not move on for longer is declared silent.
    static constexpr std::uint64_t rows_of_lag = 2;

    using Fill = std::function<void(std::span<std::byte> packet, std::uint64_t counter)>;

    /// `format` must outlive it.
    FaultySource(SourceId id, const PacketFormat& format, FaultSchedule schedule, SourceCounters account,
                 FaultCounters& counters, Context& context);

    /// Takes its turn in a row. `header` is that of the packet without a fault.
    void write(const Header& header, const Fill& fill);
    void calm() { schedule_.calm(); }
    /// Writes what it still holds, and marks its end.
    void finish();

private:
    struct Packet {
        Header header;
        std::vector<std::byte> bytes;

        [[nodiscard]] std::span<const std::byte> sent() const { return std::span{bytes}.first(header.size); }
    };

    void send(const Packet& packet);
    void deliver(const Packet& packet, const Placement& placement);
    void write_malformed(const Packet& packet);
    void declare_silent();

    SourceId id_;
    const PacketFormat& format_;
    FaultSchedule schedule_;
    SequenceTracker tracker_;
    SourceCounters account_;
    FaultCounters& counters_;
    Context& context_;
    Output& output_;
    Packet current_;
    std::optional<Packet> overtaken_;
    Packet suspect_;
    std::uint64_t row_ = 0;
    std::uint64_t rows_without_progress_ = 0;
    Ticks end_ = 0;  ///< Of its latest packet.
    bool silent_ = false;
    bool was_silent_ = false;
};

}  // namespace daqling
