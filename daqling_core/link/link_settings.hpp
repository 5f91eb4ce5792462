#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "daqling_core/module/spec.hpp"

namespace daqling {

/// The TCP ports at which a host may listen. With 0, the kernel chooses.
struct PortRange {
    std::uint16_t first = 0;
    std::uint16_t last = 0;

    /// Null, or `[first, last]`. Throws `Invalid`.
    static PortRange read(const Value& value);
    [[nodiscard]] Value write() const { return first == 0 ? Value{} : Value::list({first, last}); }
};

/// What the plan tells either end of a link between hosts, as the `findings` of its spec.
struct LinkSettings {
    std::string far_end;
    std::string far_host;
    bool listens = false;  ///< Else it connects.
    bool encrypts = true;
    /// The run goes on if the link is lost.
    bool is_expendable = false;
    std::uint64_t queue_bytes = 0;
    /// Of all the senders of one host to `far_host` together.
    std::optional<double> bytes_per_second;
    /// The inputs on the far host, if none of them takes every record.
    std::vector<InputSpec> takers;

    static LinkSettings read(const Value& value);
    [[nodiscard]] Value write() const;
};

/// How much of a link's queue may be under way. The most is enough for 100 Gb/s with a round trip of 0.5 ms.
constexpr std::uint64_t link_window(std::uint64_t queue_bytes) {
    return std::min<std::uint64_t>(8U << 20U, queue_bytes / 2);
}

/// The counters of link ends that the controller reads.
namespace link_counter {
inline constexpr const char* sent = "sent";
inline constexpr const char* unwanted = "unwanted";  ///< Data records that nobody on the far host takes.
inline constexpr const char* queued_bytes = "queued_bytes";
inline constexpr const char* resent = "resent";
inline constexpr const char* gave_up = "gave_up";
}  // namespace link_counter

}  // namespace daqling
