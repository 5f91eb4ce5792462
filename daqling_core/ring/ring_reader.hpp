#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "daqling_core/platform/doorbell.hpp"
#include "daqling_core/record/record.hpp"
#include "daqling_core/ring/ring.hpp"

namespace daqling {

/// A reading end of a ring, for one run. It joins at the head, and works by batch: `poll`, then `peek` and `pop`
/// until there is nothing, then `release`.
///
/// A *lossless* reader has a cursor, reads records where they lie, and holds the writer back until it releases them.
/// A *sampling* reader has none: it copies each record, and skips to the head when the writer has overtaken it.
class RingReader {
public:
    /// Without a `cursor` it samples. `writer` is rung when space is released.
    RingReader(std::shared_ptr<Ring> ring, std::uint64_t run, std::optional<std::uint32_t> cursor,
               Doorbell* writer = nullptr);
    RingReader(const RingReader&) = delete;
    RingReader& operator=(const RingReader&) = delete;
    ~RingReader();

    /// Takes in what has been published since the last call.
    void poll();
    /// Whether `poll` would change anything.
    [[nodiscard]] bool has_news() const;

    /// The next record of the batch, or null.
    [[nodiscard]] const Record* peek() {
        if (position_ == head_) {
            return nullptr;
        }
        return cursor_ != nullptr ? &Record::at(next_) : sample();
    }

    /// Moves past the record that `peek` gave.
    void pop(const Record& record) { advance(record_stride(record.size), record.is_data() ? 1 : 0); }

    /// Moves past whole records, of which so many are data.
    void advance(std::size_t bytes, std::uint64_t records) {
        records_ += records;
        position_ += bytes;
        next_ += bytes;
        if (next_ >= data_end_) {
            next_ -= capacity_;
        }
    }

    /// Gives everything before `position` back to the writer.
    void release(Position position);

    /// Has a sampling reader skip all that has been published.
    void skip_to_head();

    /// Makes the next `poll` the last if the writer has died. This makes a system call, so it is for an idle reader.
    void check_writer();
    /// Makes the next `poll` the last.
    void abandon() { abandoned_ = true; }

    /// Whether the last record of the run has been popped.
    [[nodiscard]] bool ended() const { return last_batch_ && position_ == head_; }
    /// Whether nothing follows what `poll` has taken in.
    [[nodiscard]] bool has_last_batch() const { return last_batch_; }
    /// Whether the stream was broken off, and not finished by its writer.
    [[nodiscard]] bool broken_off() const { return broken_off_; }
    [[nodiscard]] bool sampling() const { return cursor_ == nullptr; }
    [[nodiscard]] Position position() const { return position_; }
    /// As of the last `poll`.
    [[nodiscard]] Position head() const { return head_; }
    /// The data records that were ever written before `position`.
    [[nodiscard]] std::uint64_t records_before() const { return records_; }
    /// The data records that a sampling reader has missed.
    [[nodiscard]] std::uint64_t skipped() const { return skipped_; }
    [[nodiscard]] const Ring& ring() const { return *ring_; }

private:
    const Record* sample();
    [[nodiscard]] bool overtaken() const;
    void move_to(Ring::Mark mark);

    std::shared_ptr<Ring> ring_;
    std::uint64_t run_;
    Doorbell* writer_;
    File lock_;
    std::atomic<Position>* cursor_ = nullptr;
    std::uint64_t capacity_;
    const std::byte* data_end_;
    const std::byte* next_ = nullptr;
    Position position_ = 0;
    Position head_ = 0;
    Position released_ = 0;
    std::uint64_t records_ = 0;
    std::uint64_t skipped_ = 0;
    bool abandoned_ = false;
    bool last_batch_ = false;
    bool broken_off_ = false;
    std::vector<std::byte> copy_;
    Position copied_ = Ring::detached;
};

}  // namespace daqling
