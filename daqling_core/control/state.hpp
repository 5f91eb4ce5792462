#pragma once

#include <array>
#include <cstdint>
#include <string>

namespace daqling {

enum class State : std::uint8_t { booted, ready, running, paused, error };

inline std::string name_of(State state) {
    constexpr std::array names{"booted", "ready", "running", "paused", "error"};
    return names.at(static_cast<std::size_t>(state));
}

}  // namespace daqling
