#pragma once

#include <Python.h>
#include <unistd.h>

namespace daqling {

/// An interpreter that is ending stops a thread that wants the GIL by unwinding it, which would abort the process at
/// our first destructor. Such a thread sleeps instead, until the process is gone.
template <typename Call>
void unless_python_ends(const Call& call) noexcept {
    try {
        call();
    } catch (...) {
        while (true) {
            ::pause();
        }
    }
}

class GilReleased {
public:
    GilReleased() : state_{PyEval_SaveThread()} {}
    GilReleased(const GilReleased&) = delete;
    GilReleased& operator=(const GilReleased&) = delete;
    ~GilReleased() {
        unless_python_ends([this] { PyEval_RestoreThread(state_); });
    }

private:
    PyThreadState* state_;
};

class GilHeld {
public:
    GilHeld() {
        unless_python_ends([this] { before_ = PyGILState_Ensure(); });
    }
    GilHeld(const GilHeld&) = delete;
    GilHeld& operator=(const GilHeld&) = delete;
    ~GilHeld() { PyGILState_Release(before_); }

private:
    PyGILState_STATE before_{};
};

}  // namespace daqling
