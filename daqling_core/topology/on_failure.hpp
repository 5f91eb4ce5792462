#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace daqling {

/// What the failure of a module, or the death of its process, does to the run.
enum class OnFailure : std::uint8_t { stop, go_on, restart };

inline constexpr std::array<std::string_view, 3> on_failure_names{"stop", "continue", "restart"};
inline constexpr std::uint32_t default_max_restarts = 100;

inline std::string name_of(OnFailure policy) {
    return std::string{on_failure_names.at(static_cast<std::size_t>(policy))};
}

}  // namespace daqling
