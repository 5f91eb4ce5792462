#pragma once

// What a controller and its agents share of the line between them. docs/architecture.md lists its messages.

#include <sys/eventfd.h>

#include "daqling_core/interface.hpp"
#include "daqling_core/link/line.hpp"

namespace daqling {

inline constexpr SocketTerms control_terms{.encrypts = true, .largest_message = 256U << 20U};
inline constexpr std::size_t control_window = 16U << 20U;
/// A controller and its agents have the same.
inline constexpr const char* control_version = DAQLING_INTERFACE;

/// The tags of parcels.
inline constexpr std::uint16_t json_tag = 0;
/// A line of JSON that says where in which log they belong, and then bytes of that log.
inline constexpr std::uint16_t log_tag = 1;

/// Ends another thread's `zmq::poll`.
class Knocker {
public:
    void knock() const { ::eventfd_write(event_.descriptor(), 1); }
    void reset() const {
        eventfd_t count = 0;
        ::eventfd_read(event_.descriptor(), &count);
    }
    [[nodiscard]] zmq::pollitem_t poll_item() const { return {nullptr, event_.descriptor(), ZMQ_POLLIN, 0}; }

private:
    File event_ = File::adopt(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd");
};

}  // namespace daqling
