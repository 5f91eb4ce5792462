#include "daqling_core/ring/ring_writer.hpp"

#include <algorithm>

#include "daqling_core/platform/error.hpp"

namespace daqling {

RingWriter::RingWriter(std::shared_ptr<Ring> ring, std::vector<Doorbell*> readers)
    : ring_{std::move(ring)},
      lock_{ring_->lock_writer()},
      readers_{std::move(readers)},
      capacity_{ring_->capacity()},
      data_end_{ring_->at(0) + capacity_} {
    auto& shared = ring_->shared();
    for (const auto& checkpoint : shared.checkpoints) {
        if (shared.records_early != shared.records_late && checkpoint.head == shared.head) {
            shared.records_early = shared.records_late = checkpoint.records;  // Its writer died as it published.
        }
    }
    const auto mark = ring_->mark();
    position_ = published_ = claim_ = mark.position;
    records_ = mark.records;
    next_ = ring_->at(position_);
}

void RingWriter::begin_run(bool may_be_succeeded) {
    auto& shared = ring_->shared();
    shared.records_before_run = records_;
    shared.watermark = 0;
    shared.delays = 0;
    to_discard_ = 0;
    const Ring::Checkpoint first{.head = published_, .records = records_};
    shared.checkpoints.fill(first);
    checkpoint_ = may_be_succeeded ? std::optional{first} : std::nullopt;
}

Ring::Checkpoint RingWriter::resume_run() {
    const auto& [one, other] = ring_->shared().checkpoints;
    return checkpoint_.emplace(one.head == published_ ? one : other);
}

void RingWriter::discard_unpublished() {
    std::byte* const first = ring_->at(published_);
    std::size_t bytes = 0;
    while (to_discard_ > 0 && published_ + bytes < position_) {
        const Record& record = Record::at(first + bytes);
        to_discard_ -= record.kind == Kind::watermark ? 0 : 1;
        if (record.is_data()) {
            --records_;
            ++discarded_.records;
            discarded_.bytes += record.size;
        }
        bytes += record_stride(record.size);
    }
    position_ -= bytes;
    std::memmove(first, first + bytes, position_ - published_);
    next_ = ring_->at(position_);
}

void RingWriter::keep_checkpoint(Ring::Checkpoint& checkpoint, Ring::Mark mark) {
    const std::byte* next = ring_->at(published_);
    for (const std::byte* const end = next + (mark.position - published_); next < end;) {
        const Record& record = Record::at(next);
        next += record_stride(record.size);
        if (record.is_data()) {
            checkpoint.payload_bytes += record.size;
        } else if (record.kind == Kind::watermark) {
            checkpoint.watermark = record.timestamp;
        } else {
            ++checkpoint.markers;
        }
        if (record.kind == Kind::event_open || record.kind == Kind::event_close) {
            checkpoint.is_within_event = record.kind == Kind::event_open;
            checkpoint.next_event = record.sequence + 1;
            checkpoint.event_time = record.timestamp;
        }
    }
    checkpoint.head = mark.position;
    checkpoint.records = mark.records;
    auto& [one, other] = ring_->shared().checkpoints;
    (one.head == published_ ? other : one) = checkpoint;
}

void RingWriter::publish() {
    if (to_discard_ > 0) {
        discard_unpublished();
    }
    const auto [head, records] = drafts_.empty() ? Ring::Mark{position_, records_} : drafts_.front();
    if (published_ == head) {
        return;
    }
    if (checkpoint_) {
        keep_checkpoint(*checkpoint_, {head, records});
    }
    published_ = head;
    auto& shared = ring_->shared();
    shared.records_early.store(records, std::memory_order_relaxed);
    // Sequentially consistent: a reader that sees this position sees the bytes before it, and one that goes to
    // sleep without having seen it is seen to sleep below.
    shared.head.store(head);
    shared.records_late.store(records, std::memory_order_release);
    ring_readers();
}

Position RingWriter::begin_draft() {
    drafts_.push_back({position_, records_});
    return position_;
}

void RingWriter::end_draft(Position begun) { drafts_.erase(std::ranges::find(drafts_, begun, &Ring::Mark::position)); }

Position RingWriter::released() {
    publish();
    return published_ - ring_->used_bytes();
}

bool RingWriter::has_room(std::size_t bytes) {
    const std::size_t stride = record_stride(bytes);
    if (stride > capacity_) {
        throw Error{R"(a record of {} bytes does not fit its ring of {} bytes. Raise "ring".)", bytes, capacity_};
    }
    const Position slowest = released();
    const Position limit = slowest + capacity_;
    if (position_ + stride > limit || slowest < required_) {
        return false;
    }
    // Claiming a part at a time leaves the rest of the ring to sampling readers, and bounds an unpublished batch.
    claim_ = std::max(claim_, std::min(limit, position_ + std::max(stride, capacity_ / 8)));
    auto& claim = ring_->shared().claim;
    claim.store(std::max(claim_, claim.load(std::memory_order_relaxed)));
    auto& landmarks = ring_->shared().landmarks;
    landmarks[published_ / (capacity_ / landmarks.size()) % landmarks.size()].store(published_,
                                                                                    std::memory_order_relaxed);
    return true;
}

void RingWriter::finish(std::uint64_t run) {
    publish();
    ring_->shared().finished_run.store(run);
    ring_readers();
}

void RingWriter::detach_dead_readers() {
    for (std::uint32_t index = 0; index < ring_->cursors(); ++index) {
        const std::uint32_t lock = Ring::lock_of_cursor(index);
        if (ring_->cursor(index).load() != Ring::detached && !lock_.locked_by_another(lock)) {
            // Holding the reader's own lock keeps its successor from attaching between the test and the store.
            const File successor_guard = lock_.reopen();
            if (successor_guard.try_lock(lock)) {
                ring_->cursor(index).store(Ring::detached);
            }
        }
    }
}

void RingWriter::ring_readers() const {
    for (auto* reader : readers_) {
        reader->ring(Doorbell::data);
    }
}

}  // namespace daqling
