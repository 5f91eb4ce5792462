#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "daqling_core/config/diagnostics.hpp"
#include "daqling_core/config/value.hpp"

namespace daqling {

inline constexpr std::size_t max_json_depth = 64;
inline constexpr std::size_t max_json_values = 4'000'000;

/// Parses UTF-8 JSON as people type it, with comments and trailing commas. A syntax error is thrown as `Invalid`.
/// A repeated key is noted in `diagnostics`, and the first one is kept.
Value parse_json(std::string text, std::shared_ptr<const Origin> origin, Diagnostics& diagnostics);

/// The same for text without an origin. Every fault is thrown.
Value parse_json(std::string text);

/// `text` as a JSON string. Bytes that are not UTF-8 become U+FFFD.
std::string quote(const std::string& text);

}  // namespace daqling
