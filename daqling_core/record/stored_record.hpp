#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "daqling_core/record/record.hpp"

namespace daqling {

/// A record that owns its payload.
struct StoredRecord : Header {
    std::vector<std::byte> payload;

    static StoredRecord copy_of(const Record& record) {
        return {static_cast<const Header&>(record), {record.payload().begin(), record.payload().end()}};
    }

    template <typename Item>
    [[nodiscard]] std::vector<Item> items() const {
        std::vector<Item> result(payload.size() / sizeof(Item));
        std::ranges::copy(std::span{payload}.first(result.size() * sizeof(Item)),
                          reinterpret_cast<std::byte*>(result.data()));
        return result;
    }
};

}  // namespace daqling
