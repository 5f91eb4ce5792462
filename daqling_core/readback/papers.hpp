#pragma once

#include "daqling_core/config/value.hpp"

/// Reading of the topologies and reports beside a run's files. Whatever these hold, the files must stay readable.
namespace daqling::papers {

/// The value at the end of `keys`, or null.
inline const Value* dig(const Value& value, std::initializer_list<std::string_view> keys) {
    const Value* found = &value;
    for (const auto key : keys) {
        found = found != nullptr && found->is_object() ? found->find(key) : nullptr;
    }
    return found;
}

/// The items of a list, or a single value as one.
inline std::span<const Value> items_of(const Value* value) {
    if (value == nullptr) {
        return {};
    }
    return value->is_list() ? std::span{value->as_list()} : std::span{value, 1};
}

}  // namespace daqling::papers
