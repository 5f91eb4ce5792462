#pragma once

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <functional>

#include "daqling_core/platform/error.hpp"
#include "daqling_core/platform/memory.hpp"
#include "daqling_core/platform/thread.hpp"

namespace daqling::bench {

/// A `T` that child processes share with their parent.
template <typename T>
class SharedWithChildren {
public:
    SharedWithChildren()
        : mapping_{create_shared_file({}, round_up(sizeof(T), page_bytes))}, value_{new(mapping_.data()) T{}} {}

    T* operator->() const { return value_; }

private:
    Mapping mapping_;
    T* value_;
};

/// Runs each function in a process of its own, on a core of its own if there are two, and waits for both.
inline void run_on_two_cores(const std::function<void()>& first, const std::function<void()>& second) {
    constexpr unsigned most_seconds = 60;
    const auto cpus = allowed_cpus();
    const auto spawn = [](const std::function<void()>& work, std::uint32_t cpu) {
        const pid_t pid = ::fork();
        if (pid == 0) {
            ::prctl(PR_SET_PDEATHSIG, SIGKILL);
            ::alarm(most_seconds);
            try {
                pin_this_thread({&cpu, 1});
                work();
                std::_Exit(0);
            } catch (const std::exception& error) {
                (void)std::fprintf(stderr, "daq-bench: %s\n", error.what());
                std::_Exit(1);
            }
        }
        return pid;
    };
    bool succeeded = true;
    bool has_hung = false;
    for (const pid_t pid : std::array{spawn(first, cpus.front()), spawn(second, cpus.at(cpus.size() > 1 ? 1 : 0))}) {
        int status = 0;
        succeeded = pid > 0 && ::waitpid(pid, &status, 0) == pid && status == 0 && succeeded;
        has_hung = has_hung || (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM);
    }
    if (!succeeded) {
        throw Error{"a process of the benchmark {}", has_hung ? "did not end" : "failed"};
    }
}

}  // namespace daqling::bench
