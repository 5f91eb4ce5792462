#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "daqling_core/record/record.hpp"

namespace daqling {

/// The unsigned number of `bytes` at `offset`, shifted right by `shift`, cut to `bits`, times `scale`.
struct Field {
    std::uint32_t offset = 0;
    std::uint32_t bytes = 1;
    std::uint32_t shift = 0;
    std::uint32_t bits = 8;
    std::uint64_t scale = 1;

    bool operator==(const Field&) const = default;
};

/// A number in a packet: the sum of some fields. With none, the packet does not hold that number.
using FieldSum = std::vector<Field>;

/// The value at which a sum wraps to zero; 0 stands for 2^64. Only a single field wraps sooner.
std::uint64_t range_of(const FieldSum& sum);

/// What a packet says about itself, before any counter is widened.
struct PacketStamp {
    SourceId source = 0;
    std::uint64_t counter = 0;
    std::uint64_t time = 0;
};

/// Where a detector's packets keep their source, sequence and time.
struct PacketFormat {
    std::string name;  ///< Tells processors what the payload is, such as "wibeth". May be empty.
    bool big_endian = false;
    FieldSum source;
    bool source_is_sender = false;
    FieldSum sequence;
    std::uint64_t sequence_step = 1;
    FieldSum timestamp;
    std::uint32_t span = 0;
    double clock_hz = 1e9;
    std::optional<std::uint32_t> fixed_size;
    FieldSum size;

    /// The length below which a packet cannot hold all its fields.
    [[nodiscard]] std::uint32_t header_bytes() const;

    /// `packet` must have at least `header_bytes()`.
    [[nodiscard]] std::uint64_t read(const FieldSum& sum, std::span<const std::byte> packet) const;
    [[nodiscard]] PacketStamp stamp(std::span<const std::byte> packet) const;

    bool operator==(const PacketFormat&) const = default;
};

/// By how many ticks a timestamp may stray from where the packet before it ends, and still follow it.
constexpr Ticks jitter_allowed(Ticks span) { return span / 100; }

}  // namespace daqling
