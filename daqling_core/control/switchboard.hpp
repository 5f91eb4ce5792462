#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "daqling_core/link/keys.hpp"
#include "daqling_core/platform/clock.hpp"

namespace daqling {

/// The controller's lines to its agents, which a thread of its own keeps alive. Hosts are known by their index.
class Switchboard {
public:
    struct Peer {
        std::string endpoint;
        Keys keys;
    };

    /// These are called on its thread.
    struct Listener {
        std::function<void(std::size_t host, std::uint16_t tag, std::string_view bytes)> hear;
        /// A few times a second: how long each has not been heard, and whether it ever was.
        std::function<void(std::size_t host, Duration quiet, bool was_heard)> note_quiet;
    };

    Switchboard(const std::vector<Peer>& peers, Listener listener);
    Switchboard(const Switchboard&) = delete;
    Switchboard& operator=(const Switchboard&) = delete;
    ~Switchboard();

    /// From any thread.
    void post(std::size_t host, std::string_view text);

private:
    class Lines;

    std::unique_ptr<Lines> lines_;
};

}  // namespace daqling
