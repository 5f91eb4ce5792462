#pragma once

#include <fmt/core.h>

#include <cerrno>
#include <stdexcept>
#include <system_error>
#include <utility>

namespace daqling {

/// A failure whose message is written for the user: what, where, and what to do.
class Error : public std::runtime_error {
public:
    template <typename... Args>
    explicit Error(fmt::format_string<Args...> format, Args&&... args)
        : std::runtime_error{fmt::format(format, std::forward<Args>(args)...)} {}
};

/// The system's words for an `errno` value.
inline std::string system_message(int code = errno) {
    // Whichever file this befalls is not the cause.
    const char* advice = code == EMFILE ? " (raise `ulimit -n`; a module takes about four)" : "";
    return std::generic_category().message(code) + advice;
}

}  // namespace daqling
