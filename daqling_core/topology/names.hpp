#pragma once

#include <algorithm>
#include <cctype>
#include <string>

#include "daqling_core/config/value.hpp"

namespace daqling {

inline constexpr std::size_t longest_name = 64;

inline bool has_only_letters_digits_and(std::string_view others, std::string_view text) {
    return std::ranges::all_of(
        text, [&](char c) { return (c > 0 && std::isalnum(c) != 0) || others.find(c) != std::string_view::npos; });
}

/// Names become file names and Supervisor's program names, so they stay plain.
inline const std::string& checked_name(const Value& value, std::string_view also_allowed = "_") {
    const std::string& name = value.as_text();
    if (name.empty() || name.size() > longest_name || !has_only_letters_digits_and(also_allowed, name) ||
        std::isalpha(name.front()) == 0) {
        throw Invalid{value.place, "must be up to {} letters, digits and {}, starting with a letter, not {}",
                      longest_name, also_allowed == "_" ? "_" : "_ or -", value.brief()};
    }
    return name;
}

}  // namespace daqling
