#include "daqling_core/platform/doorbell.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <ctime>

namespace daqling {

void Doorbell::wake() { ::syscall(SYS_futex, &wanted_, FUTEX_WAKE, 1, nullptr, nullptr, 0); }

void Doorbell::sleep(std::uint32_t expected, Duration timeout) {
    const auto whole = std::chrono::floor<std::chrono::seconds>(timeout);
    const timespec span{.tv_sec = whole.count(), .tv_nsec = (timeout - whole).count()};
    ::syscall(SYS_futex, &wanted_, FUTEX_WAIT, expected, &span, nullptr, 0);
}

}  // namespace daqling
