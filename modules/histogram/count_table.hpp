#pragma once

#include <atomic>
#include <mutex>
#include <span>
#include <vector>

#include "daqling_core/platform/memory.hpp"
#include "modules/histogram/table_shape.hpp"

namespace daqling::histogram {

/// Counts of 32 bits that saturate. Any threads may use it at once.
///
/// The four bytes of a count lie in four *planes*, so all but one in 256 increments touch only a quarter of the memory.
/// The cells are divided into *stripes*, each with a lock, whose lowest plane fits a core's cache.
class CountTable {
public:
    /// No stripe is smaller, but for the last.
    static constexpr std::size_t smallest_stripe = 1U << 16U;

    /// Throws if there is not the memory.
    explicit CountTable(TableShape shape);

    [[nodiscard]] TableShape shape() const { return shape_; }
    [[nodiscard]] std::size_t stripes() const { return stripes_.size(); }
    /// A cell's stripe is its number shifted right by this.
    [[nodiscard]] unsigned stripe_bits() const { return stripe_bits_; }
    /// How many increments have found their count full.
    [[nodiscard]] std::uint64_t saturated() const { return saturated_.load(std::memory_order_relaxed); }

    /// Adds one to each. They must be of one stripe.
    void increment(std::span<const Cell> cells);
    /// The same, unless another thread has that stripe. Returns whether it did.
    [[nodiscard]] bool try_increment(std::span<const Cell> cells);
    void set(Cell cell, std::uint32_t count);
    /// Copies the counts from `first` on, which must be of one stripe. Returns false instead if that is all zeros.
    [[nodiscard]] bool read(Cell first, std::span<std::uint32_t> counts);
    void clear();

private:
    static constexpr std::size_t planes = 4;

    struct alignas(64) Stripe {
        std::mutex mutex;
        std::size_t depth = 0;  ///< The planes from this one on are all zeros.
    };

    [[nodiscard]] std::uint8_t* plane(std::size_t index) const {
        return reinterpret_cast<std::uint8_t*>(memory_.data()) + index * shape_.cells();
    }
    [[nodiscard]] std::span<std::uint8_t> part_of(std::size_t stripe, std::size_t plane_index) const;
    void increment_locked(std::span<const Cell> cells);
    void carry(Cell cell, Stripe& stripe);

    TableShape shape_;
    unsigned stripe_bits_;
    Mapping memory_;
    std::vector<Stripe> stripes_;
    std::atomic<std::uint64_t> saturated_ = 0;
};

}  // namespace daqling::histogram
