#pragma once

#include <pthread.h>

#include <csignal>

namespace daqling {

/// While it lives, this thread takes no signal but that of a crash. The threads that it starts never do.
class BlockedSignals {
public:
    BlockedSignals() {
        sigset_t signals{};
        ::sigfillset(&signals);
        for (const int crash : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGABRT}) {
            ::sigdelset(&signals, crash);
        }
        ::pthread_sigmask(SIG_BLOCK, &signals, &before_);
    }
    BlockedSignals(const BlockedSignals&) = delete;
    BlockedSignals& operator=(const BlockedSignals&) = delete;
    ~BlockedSignals() { ::pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

private:
    sigset_t before_{};
};

}  // namespace daqling
