#include "daqling_core/ring/ring_reader.hpp"

#include <algorithm>

namespace daqling {

RingReader::RingReader(std::shared_ptr<Ring> ring, std::uint64_t run, std::optional<std::uint32_t> cursor,
                       Doorbell* writer)
    : ring_{std::move(ring)},
      run_{run},
      writer_{writer},
      capacity_{ring_->capacity()},
      data_end_{ring_->at(0) + capacity_} {
    if (cursor) {
        lock_ = ring_->lock_cursor(*cursor);
        cursor_ = &ring_->cursor(*cursor);
        // A running writer may overwrite this first position before it notices the cursor. It cannot reach the head
        // that is read after the cursor is in place.
        cursor_->store(ring_->shared().head.load());
    }
    move_to(ring_->mark());
    release(position_);
}

RingReader::~RingReader() { release(Ring::detached); }

void RingReader::poll() {
    if (last_batch_) {
        return;
    }
    // In this order: once the run is seen to be finished, the head that is read next is its end.
    const bool finished = ring_->shared().finished_run.load() == run_;
    head_ = ring_->shared().head.load();
    last_batch_ = finished || abandoned_;
    broken_off_ = last_batch_ && (!finished || ring_->shared().broken_run.load() == run_);
}

bool RingReader::has_news() const {
    const auto& shared = ring_->shared();
    return !last_batch_ && (abandoned_ || shared.head.load() != head_ || shared.finished_run.load() == run_);
}

void RingReader::release(Position position) {
    if (cursor_ == nullptr || position <= released_) {
        return;
    }
    released_ = position;
    cursor_->store(position);
    if (writer_ != nullptr) {
        writer_->ring(Doorbell::space);
    }
}

void RingReader::check_writer() {
    if (!last_batch_ && !ring_->writer_alive()) {
        abandon();
    }
}

const Record* RingReader::sample() {
    if (copied_ == position_) {
        return &Record::at(copy_.data());
    }
    // The size can be trusted only once the header is known not to have been overwritten; then the same for the rest.
    Header header;
    std::memcpy(&header, next_, sizeof header);
    if (!overtaken()) {
        copy_.assign(next_, next_ + record_stride(header.size));
        if (!overtaken()) {
            copied_ = position_;
            return &Record::at(copy_.data());
        }
    }
    skip_to_head();
    return nullptr;
}

void RingReader::skip_to_head() {
    const auto mark = ring_->mark();
    skipped_ += mark.records - std::min(mark.records, records_);
    move_to(mark);
}

bool RingReader::overtaken() const {
    // x86 keeps loads in order, so only the compiler must be kept from moving the copy below this test.
    std::atomic_signal_fence(std::memory_order_seq_cst);
    return ring_->shared().claim.load() > position_ + capacity_;
}

void RingReader::move_to(Ring::Mark mark) {
    position_ = head_ = mark.position;
    records_ = mark.records;
    next_ = ring_->at(position_);
}

}  // namespace daqling
