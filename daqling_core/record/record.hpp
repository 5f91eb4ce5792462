#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <span>

namespace daqling {

static_assert(std::endian::native == std::endian::little, "records are little endian in memory, as on disk");

using SourceId = std::uint32_t;
/// Data time. The stream's description says how many ticks make a second.
using Ticks = std::uint64_t;

inline constexpr Ticks end_of_time = std::numeric_limits<Ticks>::max();
inline constexpr std::uint32_t max_payload_bytes = 256U << 20U;
inline constexpr std::uint32_t max_sources = 65536;

constexpr Ticks saturating_add(Ticks time, Ticks span) { return span > end_of_time - time ? end_of_time : time + span; }
constexpr Ticks saturating_subtract(Ticks time, Ticks span) { return time > span ? time - span : 0; }

/// These numbers are stored in run files. Kinds below 128 are data, and are counted; the others are markers.
enum class Kind : std::uint16_t {
    fragment = 1,   ///< One packet of a source, unchanged.
    hits = 2,       ///< An array of `Hit`.
    decision = 3,   ///< A `Decision`, or only its `Window`. The sequence is its number.
    histogram = 4,  ///< A piece of a table of counts.
    watermark =
        128,        ///< Nothing earlier than its timestamp will follow. Among decisions: no window that begins earlier.
    absence = 129,  ///< An `Absence`: why its source has no data from its timestamp until its next fragment.
    event_open = 130,   ///< An `EventOpening`. The sequence is the event's number.
    event_close = 131,  ///< An array of `Missing`. The sequence is the event's number.
};

/// The bits of `Header::flags`. They are stored in run files.
namespace flag {
inline constexpr std::uint16_t duplicate = 1U << 0U;   ///< Its sequence has come before.
inline constexpr std::uint16_t reordered = 1U << 1U;   ///< It came after a later one of its source.
inline constexpr std::uint16_t resync = 1U << 2U;      ///< Its source was reset before it: a hole, but no loss.
inline constexpr std::uint16_t mistimed = 1U << 3U;    ///< Its timestamp does not fit those of its neighbours.
inline constexpr std::uint16_t late = 1U << 4U;        ///< It came after its event had left.
inline constexpr std::uint16_t incomplete = 1U << 5U;  ///< On `event_close`: a source is missing.
inline constexpr std::uint16_t cut = 1U << 6U;         ///< With `incomplete`: but no data were lost.
inline constexpr std::uint16_t malformed = 1U << 7U;   ///< With `mistimed`: an emulator has spoiled it on purpose.
}  // namespace flag

/// The 32 bytes that begin every record, in shared memory and on disk.
struct Header {
    std::uint32_t size = 0;  ///< Of the payload, in bytes.
    Kind kind = Kind::fragment;
    std::uint16_t flags = 0;
    SourceId source = 0;
    std::uint32_t span = 0;  ///< The ticks that it covers; 0 for an instant.
    std::uint64_t sequence = 0;
    Ticks timestamp = 0;

    [[nodiscard]] constexpr bool is_data() const { return kind < Kind::watermark; }
    [[nodiscard]] constexpr bool has(std::uint16_t any_of) const { return (flags & any_of) != 0; }
    /// The first tick after it. An instant takes one tick.
    [[nodiscard]] constexpr Ticks end() const { return saturating_add(timestamp, span == 0 ? 1 : span); }
};
static_assert(sizeof(Header) == 32);

/// The distance from one record to the next: header, payload, and padding to a multiple of 8.
constexpr std::size_t record_stride(std::size_t payload_bytes) {
    return sizeof(Header) + ((payload_bytes + 7) & ~std::size_t{7});
}

/// A record where it lies: its payload follows its header in memory, so it cannot be copied. Copy the `Header`.
struct Record : Header {
    Record() = delete;
    Record(const Record&) = delete;
    Record& operator=(const Record&) = delete;

    static const Record& at(const std::byte* address) { return *reinterpret_cast<const Record*>(address); }

    /// The whole record, with header and padding.
    [[nodiscard]] std::span<const std::byte> bytes() const {
        return {reinterpret_cast<const std::byte*>(this), record_stride(size)};
    }

    [[nodiscard]] std::span<const std::byte> payload() const { return bytes().subspan(sizeof(Header), size); }

    /// The payload as an array, such as of `Hit`.
    template <typename Item>
    [[nodiscard]] std::span<const Item> items() const {
        static_assert(alignof(Item) <= 8);
        return {reinterpret_cast<const Item*>(payload().data()), size / sizeof(Item)};
    }

    /// The start of the payload as a structure. Fields that the payload is too short for keep their defaults.
    template <typename Item>
    [[nodiscard]] Item as() const {
        Item item{};
        std::memcpy(static_cast<void*>(&item), payload().data(), size < sizeof item ? size : sizeof item);
        return item;
    }
};

template <typename Item>
std::span<const std::byte> bytes_of(const Item& item) {
    return std::as_bytes(std::span{&item, 1});
}

}  // namespace daqling
