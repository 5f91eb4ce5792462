#pragma once

#include <cstring>
#include <memory>
#include <new>
#include <optional>
#include <utility>
#include <vector>

#include "daqling_core/platform/doorbell.hpp"
#include "daqling_core/record/record.hpp"
#include "daqling_core/ring/ring.hpp"

namespace daqling {

/// A copy that leaves a new header in registers. Copied whole, it would be put together on the stack, and the load from
/// there would wait for all earlier stores: those to the ring, whose cache lines another core has.
constexpr Header by_fields(const Header& header) {
    return {header.size, header.kind, header.flags, header.source, header.span, header.sequence, header.timestamp};
}

/// The writing end of a ring. It never waits: whoever finds no room sleeps on a doorbell until `has_room`.
class RingWriter {
public:
    /// `readers` are rung when there is something new.
    explicit RingWriter(std::shared_ptr<Ring> ring, std::vector<Doorbell*> readers = {});

    /// Data records, and their payloads' bytes.
    struct Amount {
        std::uint64_t records = 0;
        std::uint64_t bytes = 0;
    };

    /// A writer that `may_be_succeeded` keeps checkpoints, for which it looks at each header again as it publishes.
    void begin_run(bool may_be_succeeded);
    /// Goes on with the run of a writer that has died, and returns what that one had published.
    Ring::Checkpoint resume_run();
    /// Publishes nothing until `count` more records other than watermarks have been committed and thrown away.
    void discard(std::uint64_t count) { to_discard_ = count; }
    /// What has been thrown away since the last call.
    Amount take_discarded() { return std::exchange(discarded_, {}); }

    /// Where to put a payload of up to `bytes`, or null if the ring is too full.
    [[nodiscard]] std::byte* try_reserve(std::size_t bytes) {
        if (position_ + record_stride(bytes) > claim_ && !has_room(bytes)) {
            return nullptr;
        }
        return next_ + sizeof(Header);
    }

    /// Ends the record that was reserved last. Readers see it after the next `publish`.
    void commit(const Header& header) {
        const std::size_t stride = record_stride(header.size);
        new (next_) Header{by_fields(header)};
        if (const std::size_t ragged = header.size % 8; ragged != 0) {
            // The padding goes to disk with the record, so it must not show older data.
            std::memset(next_ + sizeof header + header.size, 0, 8 - ragged);
        }
        advance(stride, header.is_data() ? 1 : 0);
    }

    /// Ends several data records, which the caller has laid end to end where the header of the one reserved would be.
    void advance(std::size_t bytes, std::uint64_t records) {
        records_ += records;
        position_ += bytes;
        next_ += bytes;
        if (next_ >= data_end_) {
            next_ -= capacity_;
        }
    }

    /// Publishes what is committed, up to the first draft.
    void publish();

    /// Keeps what is committed from now on from the readers until `end_draft`, so its payloads can be filled later.
    [[nodiscard]] Position begin_draft();
    /// Drafts may end in any order.
    void end_draft(Position begun);

    /// Publishes, and looks at the readers' cursors to see whether a payload of `bytes` fits now.
    [[nodiscard]] bool has_room(std::size_t bytes);

    /// Publishes, and gives the position before which the lossless readers have released everything.
    [[nodiscard]] Position released();
    /// Has `has_room` say no until `released` has reached `position`.
    void require_release(Position position) { required_ = position; }

    /// Publishes, and tells the readers of `run` that nothing more will come.
    void finish(std::uint64_t run);

    /// Frees what readers held when they died. This makes system calls, so it is for a writer that is held up.
    void detach_dead_readers();

    [[nodiscard]] const Ring& ring() const { return *ring_; }
    [[nodiscard]] Position position() const { return position_; }

private:
    void ring_readers() const;
    void discard_unpublished();
    void keep_checkpoint(Ring::Checkpoint& checkpoint, Ring::Mark mark);

    std::shared_ptr<Ring> ring_;
    File lock_;
    std::vector<Doorbell*> readers_;
    std::uint64_t capacity_;
    std::byte* data_end_;
    std::byte* next_ = nullptr;
    Position position_ = 0;
    Position published_ = 0;
    Position claim_ = 0;
    Position required_ = 0;
    std::uint64_t records_ = 0;
    std::vector<Ring::Mark> drafts_;  ///< Oldest first.
    std::optional<Ring::Checkpoint> checkpoint_;
    std::uint64_t to_discard_ = 0;
    Amount discarded_;
};

}  // namespace daqling
