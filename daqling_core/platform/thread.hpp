#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "daqling_core/platform/clock.hpp"

namespace daqling {

inline constexpr std::size_t longest_thread_name = 15;

/// Gives the calling thread the name that `top -H` shows, as far as it fits.
void name_this_thread(const std::string& name);

/// The cores on which the calling thread may run.
std::vector<std::uint32_t> allowed_cpus();

void pin_this_thread(std::span<const std::uint32_t> cpus);

Duration cpu_time_of_this_thread();
/// For a thread that has not ended.
Duration cpu_time_of(std::jthread& thread);

std::string host_name();

}  // namespace daqling
