#include "daqling_core/platform/thread.hpp"

#include <fmt/format.h>
#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <ctime>

#include "daqling_core/platform/error.hpp"

namespace daqling {
namespace {

Duration read_clock(clockid_t clock) {
    timespec time{};
    (void)::clock_gettime(clock, &time);
    return std::chrono::seconds{time.tv_sec} + Duration{time.tv_nsec};
}

}  // namespace

void name_this_thread(const std::string& name) {
    ::pthread_setname_np(::pthread_self(), name.substr(0, longest_thread_name).c_str());
}

std::vector<std::uint32_t> allowed_cpus() {
    cpu_set_t set{};
    ::sched_getaffinity(0, sizeof set, &set);
    std::vector<std::uint32_t> cpus;
    for (std::uint32_t cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
        if (CPU_ISSET(cpu, &set)) {
            cpus.push_back(cpu);
        }
    }
    return cpus;
}

void pin_this_thread(std::span<const std::uint32_t> cpus) {
    cpu_set_t set{};
    for (const auto cpu : cpus) {
        CPU_SET(cpu, &set);
    }
    if (::sched_setaffinity(0, sizeof set, &set) != 0) {
        throw Error{"cannot run on core {}. This host offers {}.", fmt::join(cpus, ", "),
                    fmt::join(allowed_cpus(), ", ")};
    }
}

Duration cpu_time_of_this_thread() { return read_clock(CLOCK_THREAD_CPUTIME_ID); }

Duration cpu_time_of(std::jthread& thread) {
    clockid_t clock{};
    return ::pthread_getcpuclockid(thread.native_handle(), &clock) == 0 ? read_clock(clock) : Duration{};
}

std::string host_name() {
    std::array<char, HOST_NAME_MAX + 1> name{};
    ::gethostname(name.data(), name.size() - 1);
    return name.data();
}

}  // namespace daqling
