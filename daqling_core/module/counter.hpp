#pragma once

#include <atomic>
#include <cstdint>

#include "daqling_core/record/sequence_tracker.hpp"

namespace daqling {

/// A number that one thread updates and anybody may read. An update is a plain load and store.
class Counter {
public:
    using Word = std::atomic<std::uint64_t>;

    explicit Counter(Word& word) : word_{&word} {}

    [[nodiscard]] std::uint64_t value() const { return word_->load(std::memory_order_relaxed); }
    void set(std::uint64_t value) { word_->store(value, std::memory_order_relaxed); }

    Counter& operator+=(std::uint64_t amount) {
        set(value() + amount);
        return *this;
    }

    Counter& operator++() { return *this += 1; }

private:
    Word* word_;
};

/// The accounts of one source, which the module that brings it in keeps.
struct SourceCounters {
    Counter received;
    Counter lost;
    Counter duplicate;
    Counter reordered;
    Counter resyncs;
    /// It outlives the process, so that a restarted reader can tell what it has missed. Valid once one is `received`.
    SequenceTracker::Bookmark* bookmark;

    void count(const Placement& packet) {
        ++received;
        if (packet.lost != 0 || packet.flags != 0) {
            lost += static_cast<std::uint64_t>(packet.lost);
            duplicate += (packet.flags & flag::duplicate) != 0 ? 1 : 0;
            reordered += (packet.flags & flag::reordered) != 0 ? 1 : 0;
            resyncs += (packet.flags & flag::resync) != 0 ? 1 : 0;
        }
    }
};

}  // namespace daqling
