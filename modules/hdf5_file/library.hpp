#pragma once

#include <hdf5.h>

#include <cstdlib>
#include <mutex>
#include <string>
#include <utility>

#include "daqling_core/platform/error.hpp"

// What makes HDF5's C library safe to use.

namespace daqling::hdf5 {

/// A turn at the library, which may not be built for threads. Meanwhile it prints no errors; an application that also
/// uses it gets its own way back afterwards.
class Turn {
public:
    Turn() : lock_{mutex()} {
        ::H5Eget_auto2(H5E_DEFAULT, &printer_, &printer_data_);
        ::H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
    }
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn() { ::H5Eset_auto2(H5E_DEFAULT, printer_, printer_data_); }

private:
    static std::recursive_mutex& mutex() {
        static std::recursive_mutex one;
        return one;
    }

    std::scoped_lock<std::recursive_mutex> lock_;
    H5E_auto2_t printer_ = nullptr;
    void* printer_data_ = nullptr;
};

/// A damaged file can make the library leak, of which it would complain at exit. This is run before its own handler.
inline void keep_quiet_at_exit() {
    [[maybe_unused]] static const int once = std::atexit([] { ::H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr); });
}

/// Passes on the result of a call. If that has failed, throws what the library says of the deepest cause.
template <typename Result>
Result checked(Result result) {
    if (result >= 0) {
        return result;
    }
    std::string cause = "HDF5 gives no reason";
    const auto take_first = [](unsigned depth, const H5E_error2_t* error, void* text) -> herr_t {
        if (depth == 0 && error->desc != nullptr) {
            *static_cast<std::string*>(text) = error->desc;
        }
        return 0;
    };
    ::H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, take_first, &cause);
    keep_quiet_at_exit();
    throw Error{"{}", cause};
}

/// Owns an identifier of any kind. It is made and destroyed within a `Turn`.
class Handle {
public:
    Handle() = default;
    explicit Handle(hid_t id) : id_{checked(id)} {}
    Handle(Handle&& other) noexcept : id_{std::exchange(other.id_, H5I_INVALID_HID)} {}
    Handle& operator=(Handle&& other) noexcept {
        std::swap(id_, other.id_);
        return *this;
    }
    ~Handle() {
        if (id_ >= 0) {
            ::H5Idec_ref(id_);
        }
    }

    operator hid_t() const { return id_; }

private:
    hid_t id_ = H5I_INVALID_HID;
};

}  // namespace daqling::hdf5
