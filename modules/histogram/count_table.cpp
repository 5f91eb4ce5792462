#include "modules/histogram/count_table.hpp"

#include <algorithm>
#include <bit>

#include "daqling_core/platform/error.hpp"
#include "modules/histogram/claimed_memory.hpp"

namespace daqling::histogram {
namespace {

constexpr std::size_t largest_stripe = 1U << 20U;
/// So that workers seldom want the same one.
constexpr std::size_t fewest_stripes = 32;
constexpr std::size_t line_bytes = 64;
constexpr std::size_t cells_ahead = 24;

unsigned stripe_bits_for(std::uint64_t cells) {
    const std::uint64_t wanted = std::clamp(cells / fewest_stripes, CountTable::smallest_stripe, largest_stripe);
    return static_cast<unsigned>(std::countr_zero(std::bit_floor(wanted)));
}

/// With loads: so many prefetch instructions in a row are dropped.
void bring_into_cache(std::span<const volatile std::uint8_t> bytes) {
    for (std::size_t at = 0; at < bytes.size(); at += line_bytes) {
        [[maybe_unused]] const std::uint8_t byte = bytes[at];
    }
}

}  // namespace

CountTable::CountTable(TableShape shape)
    : shape_{shape},
      stripe_bits_{stripe_bits_for(shape.cells())},
      memory_{claim_memory(planes * shape.cells(), fmt::format("a table of {} channels, {} classes and {} bins",
                                                               shape.channels, shape.classes, shape.bins))},
      stripes_(((shape.cells() - 1) >> stripe_bits_) + 1) {}

std::span<std::uint8_t> CountTable::part_of(std::size_t stripe, std::size_t plane_index) const {
    const std::size_t first = stripe << stripe_bits_;
    return {plane(plane_index) + first, std::min(std::size_t{1} << stripe_bits_, shape_.cells() - first)};
}

void CountTable::increment(std::span<const Cell> cells) {
    if (!cells.empty()) {
        const std::scoped_lock lock{stripes_[cells.front() >> stripe_bits_].mutex};
        increment_locked(cells);
    }
}

bool CountTable::try_increment(std::span<const Cell> cells) {
    if (cells.empty()) {
        return true;
    }
    const std::unique_lock lock{stripes_[cells.front() >> stripe_bits_].mutex, std::try_to_lock};
    if (lock) {
        increment_locked(cells);
    }
    return lock.owns_lock();
}

void CountTable::increment_locked(std::span<const Cell> cells) {
    const std::size_t index = cells.front() >> stripe_bits_;
    Stripe& stripe = stripes_[index];
    stripe.depth = std::max<std::size_t>(stripe.depth, 1);
    if (const auto lowest = part_of(index, 0); 2 * cells.size() * line_bytes > lowest.size()) {
        bring_into_cache(lowest);  // Memory gives lines in order several times as fast as at random.
    }
    std::uint8_t* const lowest = plane(0);
    const auto add_one = [&](Cell cell) {
        if (++lowest[cell] == 0) [[unlikely]] {
            carry(cell, stripe);
        }
    };
    std::size_t at = 0;
    for (; at + cells_ahead < cells.size(); ++at) {
        __builtin_prefetch(&lowest[cells[at + cells_ahead]], 1);
        add_one(cells[at]);
    }
    std::ranges::for_each(cells.subspan(at), add_one);
}

[[gnu::noinline]] void CountTable::carry(Cell cell, Stripe& stripe) {
    for (std::size_t index = 1; index < planes; ++index) {
        if (++plane(index)[cell] != 0) {
            stripe.depth = std::max(stripe.depth, index + 1);
            return;
        }
    }
    for (std::size_t index = 0; index < planes; ++index) {
        plane(index)[cell] = 0xFF;
    }
    saturated_.fetch_add(1, std::memory_order_relaxed);
}

void CountTable::set(Cell cell, std::uint32_t count) {
    Stripe& stripe = stripes_[cell >> stripe_bits_];
    const std::scoped_lock lock{stripe.mutex};
    stripe.depth = std::max<std::size_t>(stripe.depth, (std::bit_width(count) + 7) / 8);
    for (std::size_t index = 0; index < planes; ++index) {
        plane(index)[cell] = static_cast<std::uint8_t>(count >> (8 * index));
    }
}

bool CountTable::read(Cell first, std::span<std::uint32_t> counts) {
    Stripe& stripe = stripes_[first >> stripe_bits_];
    const std::scoped_lock lock{stripe.mutex};
    if (stripe.depth == 0) {
        return false;
    }
    std::copy_n(plane(0) + first, counts.size(), counts.begin());
    for (std::size_t index = 1; index < stripe.depth; ++index) {
        const std::uint8_t* bytes = plane(index) + first;
        for (std::size_t at = 0; at < counts.size(); ++at) {
            counts[at] |= std::uint32_t{bytes[at]} << (8 * index);
        }
    }
    return true;
}

void CountTable::clear() {
    for (std::size_t index = 0; index < stripes_.size(); ++index) {
        Stripe& stripe = stripes_[index];
        const std::scoped_lock lock{stripe.mutex};
        for (; stripe.depth > 0; --stripe.depth) {
            std::ranges::fill(part_of(index, stripe.depth - 1), std::uint8_t{0});
        }
    }
    saturated_ = 0;
}

}  // namespace daqling::histogram
