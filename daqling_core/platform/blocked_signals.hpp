#pragma once

#include <pthread.h>

#include <csignal>

namespace daqling {

/// While it lives, this thread blocks only these signals. The threads and programs that it starts inherit that.
class SignalMask {
public:
    explicit SignalMask(const sigset_t& blocked) { ::pthread_sigmask(SIG_SETMASK, &blocked, &before_); }
    SignalMask(const SignalMask&) = delete;
    SignalMask& operator=(const SignalMask&) = delete;
    ~SignalMask() { ::pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

private:
    sigset_t before_{};
};

/// Blocks every signal but that of a crash.
class BlockedSignals : SignalMask {
public:
    BlockedSignals() : SignalMask{all_but_crashes()} {}

private:
    static sigset_t all_but_crashes() {
        sigset_t signals{};
        ::sigfillset(&signals);
        for (const int crash : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGABRT}) {
            ::sigdelset(&signals, crash);
        }
        return signals;
    }
};

}  // namespace daqling
