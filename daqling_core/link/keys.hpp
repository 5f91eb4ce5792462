#pragma once

#include <string>
#include <string_view>

namespace daqling {

/// What admits a system's own peers to its sockets. All its hosts have the same.
struct Keys {
    std::string public_key;  ///< Of CURVE, in Z85.
    std::string secret_key;
    /// For links that are not encrypted. Whoever reads it off the wire still has neither of the others.
    std::string password;

    static Keys make();
    /// The inverse of `text`. Its error does not repeat what it was given.
    static Keys read(std::string_view text);
    /// One line.
    [[nodiscard]] std::string text() const { return public_key + ' ' + secret_key + ' ' + password; }
};

}  // namespace daqling
