#pragma once

#include <algorithm>
#include <cstring>
#include <string>
#include <string_view>

#include "daqling_core/config/json.hpp"
#include "daqling_core/record/stored_record.hpp"

namespace daqling::fuzz {

inline std::span<const std::byte> as_bytes(std::string_view text) { return std::as_bytes(std::span{text}); }

inline std::string as_text(std::span<const std::byte> bytes) {
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// Throws if a text in it could name a file outside the current folder.
void refuse_far_paths(const Value& value);

/// An input, taken apart from the front. Most are JSON, a zero byte, and then pieces. Beyond its end there are zeros.
class Tape {
public:
    explicit Tape(std::string_view bytes) : rest_{bytes} {}

    [[nodiscard]] bool empty() const { return rest_.empty(); }

    std::string_view take(std::size_t bytes = std::string_view::npos) {
        const auto front = rest_.substr(0, bytes);
        rest_.remove_prefix(front.size());
        return front;
    }

    template <typename Item>
    Item take() {
        std::string bytes{take(sizeof(Item))};
        bytes.resize(sizeof(Item));
        Item item;
        std::memcpy(static_cast<void*>(&item), bytes.data(), sizeof item);
        return item;
    }

    /// Up to the next zero byte, which is dropped.
    std::string text() {
        std::string front{take(rest_.find('\0'))};
        take(1);
        return front;
    }

    Value json() {
        Value value = parse_json(text());
        refuse_far_paths(value);
        return value;
    }

    /// In memory of just its size, so that a read beyond it shows.
    std::vector<std::byte> piece() {
        const auto bytes = as_bytes(take(take<std::uint16_t>()));
        return {bytes.begin(), bytes.end()};
    }

    StoredRecord record() {
        StoredRecord record{take<Header>(), piece()};
        record.size = static_cast<std::uint32_t>(record.payload.size());
        return record;
    }

private:
    std::string_view rest_;
};

// For seeds: what `take`, `piece` and `record` read.

template <typename... Items>
std::string raw(const Items&... items) {
    return (as_text(bytes_of(items)) + ...);
}

inline std::string piece_of(const std::string& bytes) { return raw(static_cast<std::uint16_t>(bytes.size())) + bytes; }

inline std::string record_of(const Header& header, const std::string& payload = {}) {
    return raw(header) + piece_of(payload);
}

/// A record as it lies in a ring, a batch or a chunk.
inline std::string laid_out(Header header, const std::string& payload = {}) {
    header.size = static_cast<std::uint32_t>(payload.size());
    std::string bytes = raw(header) + payload;
    bytes.resize(record_stride(payload.size()));
    return bytes;
}

}  // namespace daqling::fuzz
