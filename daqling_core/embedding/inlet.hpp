#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "daqling_core/module/fragment_source.hpp"

namespace daqling {

class Embedded;
class Hatch;

/// The application's end of a module of type `inlet`. Several threads may use one.
class Inlet {
public:
    /// Copies a fragment in, and waits while the system is full or paused. Returns false, and takes nothing, if no run
    /// is going or this inlet is closed. Throws if the inlet's settings do not allow the fragment.
    [[nodiscard]] bool push(const Stamp& stamp, std::span<const std::byte> payload) const;
    /// The same, but it waits no longer than `timeout`, and is then empty.
    [[nodiscard]] std::optional<bool> push_for(const Stamp& stamp, std::span<const std::byte> payload,
                                               Duration timeout) const;
    /// Promises that nothing earlier will be pushed. Without this, time waits for the slowest source.
    void advance(Ticks time) const;
    /// Ends its data for this run. A run ends when all its inlets and other finite sources have.
    void close() const;

private:
    friend class System;

    Inlet(std::shared_ptr<Embedded> embedded, std::string module);
    [[nodiscard]] std::optional<bool> put(const Header& header, std::span<const std::byte> payload,
                                          Duration timeout) const;

    std::shared_ptr<Embedded> embedded_;
    std::string module_;
    std::shared_ptr<Hatch> hatch_;
};

}  // namespace daqling
