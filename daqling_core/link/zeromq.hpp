#pragma once

#include <cerrno>
#include <zmq.hpp>

namespace daqling {

/// Makes a ZeroMQ call again for as long as a signal interrupts it.
template <typename Call>
auto despite_signals(Call call) {
    while (true) {
        try {
            return call();
        } catch (const zmq::error_t& error) {
            if (error.num() != EINTR) {
                throw;
            }
        }
    }
}

}  // namespace daqling
