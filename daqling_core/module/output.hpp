#pragma once

#include <cstring>
#include <functional>
#include <span>
#include <vector>

#include "daqling_core/module/in_line_link.hpp"
#include "daqling_core/module/stream.hpp"
#include "daqling_core/record/payloads.hpp"
#include "daqling_core/ring/ring_writer.hpp"

namespace daqling {

/// The ring that a module writes. When it is full, writing waits. What a step wrote is published after it.
class Output {
public:
    /// `wait_for_space` is called with a payload size, and returns when it is worth trying again.
    Output(const Stream& stream, RingWriter& writer, std::function<void(std::size_t)> wait_for_space)
        : stream_{stream}, writer_{writer}, wait_for_space_{std::move(wait_for_space)} {}

    [[nodiscard]] const Stream& stream() const { return stream_; }

    /// Whether a payload of `bytes` can be written without waiting.
    [[nodiscard]] bool has_room(std::size_t bytes) { return writer_.try_reserve(bytes) != nullptr; }
    [[nodiscard]] std::uint64_t ring_bytes() const { return writer_.ring().capacity(); }

    /// The data records of this run, with those from before a restart.
    [[nodiscard]] std::uint64_t records() const { return records_; }
    /// After a restart, one more than the number of the last event from before it. Else 0.
    [[nodiscard]] std::uint64_t first_event() const { return before_restart_.next_event; }

    /// Where what has been written ends.
    [[nodiscard]] Position position() const { return writer_.position(); }
    /// Publishes, and gives the position before which the lossless readers have released everything.
    [[nodiscard]] Position released() { return writer_.released(); }
    /// Waits until they have released everything before `position`. The module is held back, as by a full ring.
    void await_release(Position position) {
        writer_.require_release(position);
        while (!writer_.has_room(0)) {
            wait_for_space_(0);
        }
    }

    /// Room for a payload of up to `bytes`, to fill in place and then `commit`.
    [[nodiscard]] std::span<std::byte> reserve(std::size_t bytes) {
        std::byte* payload = writer_.try_reserve(bytes);
        while (payload == nullptr) {
            wait_for_space_(bytes);
            payload = writer_.try_reserve(bytes);
        }
        return {payload, bytes};
    }

    /// Ends the record that was reserved last. `header.size` may be less than was reserved.
    void commit(const Header& header) {
        if (in_line_.empty()) [[likely]] {
            count(header);
            writer_.commit(header);
        } else {
            commit_in_line(by_fields(header));
        }
    }

    /// The modules that run in line. `commit` hands them each record, unless the source does that by itself.
    [[nodiscard]] std::span<InLineLink* const> in_line() const { return in_line_; }
    /// If not, all who take its data run in line, and the ring needs none.
    [[nodiscard]] bool has_ring_readers() const { return has_ring_readers_; }
    /// For a data record that the source hands to `in_line` by itself. It needs `reserve` only for ring readers.
    void commit_aside(const Header& header) {
        count(header);
        if (has_ring_readers_) {
            writer_.commit(header);
        }
    }

    /// For `Workers`: records committed between these two reach no reader before the second, so their payloads can be
    /// filled outside a turn. Drafts may end in any order.
    [[nodiscard]] Position begin_draft() { return writer_.begin_draft(); }
    void end_draft(Position begun) { writer_.end_draft(begun); }

    /// Writes a record, and fills in its size.
    void write(Header header, std::span<const std::byte> payload) {
        const auto room = reserve(payload.size());
        if (!payload.empty()) {
            std::memcpy(room.data(), payload.data(), payload.size());
        }
        header.size = static_cast<std::uint32_t>(payload.size());
        commit(header);
    }

    void write(const Record& record) { write(record, record.payload()); }

    /// Copies data records, which is quicker than one by one. Together they take `bytes`, which must fit the ring.
    void write_all(std::span<const Record* const> records, std::size_t bytes);

    /// Promises that nothing earlier than `time` will follow. Saying so again writes nothing.
    void watermark(Ticks time) {
        if (time > watermark_ && time != end_of_time) {
            watermark_ = time;
            write({.kind = Kind::watermark, .timestamp = time}, {});
            writer_.ring().shared().watermark.store(time, std::memory_order_relaxed);
        }
    }

    /// Says why `source` has no data from `time` until its next fragment.
    void absence(SourceId source, Ticks time, Absence reason) {
        write({.kind = Kind::absence, .source = source, .timestamp = time}, bytes_of(reason));
    }

    /// Asks for an event. Decisions are numbered from 0.
    void decision(Ticks time, Window window) {
        write({.kind = Kind::decision, .sequence = records_, .timestamp = time}, bytes_of(window));
    }

    void open_event(std::uint64_t number, Ticks time, const EventOpening& opening) {
        write({.kind = Kind::event_open, .sequence = number, .timestamp = time}, bytes_of(opening));
    }

    void close_event(std::uint64_t number, Ticks time, std::span<const Missing> missing) {
        write({.kind = Kind::event_close, .flags = closing_flags(missing), .sequence = number, .timestamp = time},
              std::as_bytes(missing));
    }

private:
    friend class Context;
    friend class LinkEnd;

    void count(const Header& header) {
        if (header.is_data()) {
            ++records_;
            bytes_ += header.size;
        }
    }
    void commit_in_line(const Header& header);

    const Stream& stream_;
    RingWriter& writer_;
    std::function<void(std::size_t)> wait_for_space_;
    std::vector<InLineLink*> in_line_;
    bool has_ring_readers_ = true;
    Ticks watermark_ = 0;
    std::uint64_t records_ = 0;
    std::uint64_t bytes_ = 0;
    Ring::Checkpoint before_restart_;
};

}  // namespace daqling
