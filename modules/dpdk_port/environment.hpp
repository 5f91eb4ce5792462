#pragma once

#include <functional>
#include <mutex>
#include <string>

#include "modules/dpdk_port/dpdk_settings.hpp"

// What DPDK has once in a process.

namespace daqling::dpdk {

/// DPDK's calls that set things up are for one thread at a time.
[[nodiscard]] std::unique_lock<std::recursive_mutex> lock_control();

/// Starts DPDK, unless that has been done. It can be done only once, so the first module's settings hold for all.
/// No device but that module's is touched.
void start(const DpdkSettings& settings);
[[nodiscard]] bool uses_huge_pages();

/// The words for a result of DPDK's, with what it has last complained of.
std::string explain(int result);

/// Runs `work` on the thread on which drivers hear from their devices, and waits for it. It must not throw.
void between_interrupts(const std::function<void()>& work);

/// Gives the calling thread a cache in each pool, until it ends. Without one, it is only slower.
void enrol_this_thread();

}  // namespace daqling::dpdk
