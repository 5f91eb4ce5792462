#pragma once

#include <optional>
#include <string>

#include "daqling_core/module/setting_types.hpp"

namespace daqling::histogram {

/// Where the entries of a packet keep what is counted. A record of hits is such a packet too.
struct EntryLayout {
    bool is_for_hits = false;
    bool big_endian = false;
    std::uint32_t entry_size = 1;
    std::uint32_t header_size = 0;
    std::uint32_t trailer_size = 0;
    /// If set, a packet has this many entries, and whatever follows them is passed over.
    std::optional<std::uint32_t> entries;
    FieldSum header_channel;  ///< In the packet's header. It is added to each entry's channel.
    FieldSum channel;
    FieldSum category;  ///< The class.
    FieldSum value;
    /// The bins divide the values from `low` up to, but not including, `high`.
    std::uint64_t low = 0;
    std::uint64_t high = 1;
    std::string label = "value";

    /// From a preset's name, the path of a JSON file, or an object. Throws `Invalid`.
    static EntryLayout read(const Value& given);
    [[nodiscard]] Value write() const;

    /// Empty if a packet of this length cannot have this layout.
    [[nodiscard]] std::optional<std::size_t> entries_in(std::size_t packet_bytes) const {
        if (packet_bytes < header_size + trailer_size) {
            return std::nullopt;
        }
        const std::size_t body = packet_bytes - header_size - trailer_size;
        if (entries ? body / entry_size < *entries : body % entry_size != 0) {
            return std::nullopt;
        }
        return entries ? *entries : body / entry_size;
    }

    bool operator==(const EntryLayout&) const = default;
};

/// The largest number that these fields can hold, plus one. Empty if that does not fit 64 bits.
std::optional<std::uint64_t> limit_of(const FieldSum& sum);

}  // namespace daqling::histogram

template <>
struct daqling::SettingType<daqling::histogram::EntryLayout> : SelfDescribing<histogram::EntryLayout> {
    static std::string name() { return "layout"; }
};
