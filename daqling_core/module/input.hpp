#pragma once

#include <algorithm>
#include <memory>
#include <optional>

#include "daqling_core/module/event_sampler.hpp"
#include "daqling_core/module/selection.hpp"
#include "daqling_core/module/spec.hpp"
#include "daqling_core/platform/clock.hpp"
#include "daqling_core/ring/ring_reader.hpp"

namespace daqling {

/// One ring that a module reads. Records that it has popped are released after each step, unless it holds them.
/// It passes over the sources that the topology does not pick, and over the shares of the module's other replicas.
class Input {
public:
    Input(const InputSpec& spec, std::shared_ptr<Ring> ring, std::uint64_t run, Doorbell* writer);

    /// The module that it comes from.
    [[nodiscard]] const std::string& name() const { return spec_.from; }
    /// The user's name of that module, if it is one of several replicas that divide the numbers. Else empty.
    [[nodiscard]] const std::string& replica_of() const { return spec_.replica_of; }
    [[nodiscard]] const Stream& stream() const { return spec_.stream; }
    /// The sources to expect: those that the topology picks, else all of the stream's.
    [[nodiscard]] std::vector<SourceId> sources() const {
        return spec_.sources.empty() ? spec_.stream.sources() : spec_.sources;
    }

    /// The next record, markers included; null when this step's batch is used up.
    [[nodiscard]] const Record* peek() {
        if (!is_contiguous_) {
            return select();
        }
        return reader_->position() < batch_end_ ? reader_->peek() : nullptr;
    }

    /// Moves past the record that `peek` gave.
    void pop(const Record& record) {
        if (record.is_data()) {
            ++records_;
            bytes_ += record.size;
        } else if (record.kind == Kind::watermark) {
            watermark_ = std::max(watermark_, record.timestamp);
        } else if (record.kind == Kind::event_open || record.kind == Kind::event_close) {
            within_event_ = record.kind == Kind::event_open;
        }
        if (is_contiguous_) {
            reader_->pop(record);
        } else {
            pop_selected();
        }
    }

    /// Pops all records in the next so many bytes, which is quicker than one by one. They must be data or watermarks,
    /// and the input contiguous.
    void pop_bytes(std::size_t bytes);

    /// Leaves the rest of this step's batch to the next, so that a slow module shows progress and hears commands.
    void end_batch() { batch_end_ = 0; }

    /// Whether the run's last record has been popped.
    [[nodiscard]] bool ended() const { return reader_->ended() && !has_sampled_event(); }
    /// Whether it ended because its producer died, or because the run was aborted.
    [[nodiscard]] bool broken_off() const { return reader_->broken_off(); }
    /// The latest watermark popped; `end_of_time` once the input has ended.
    [[nodiscard]] Ticks watermark() const { return ended() ? end_of_time : watermark_; }
    /// The same, but the end does not change it.
    [[nodiscard]] Ticks stated_watermark() const { return watermark_; }

    /// Whether a record has been popped that opens an event, and not yet the one that closes it.
    [[nodiscard]] bool is_within_event() const { return within_event_ && !ended(); }
    [[nodiscard]] bool is_sampling() const { return reader_->sampling(); }
    /// Whether the records that `peek` gives lie in the ring, where they can be held. If not they are copies, which
    /// are gone at the next `peek`: so it is for a sampling input, and for one that picks sources among events.
    [[nodiscard]] bool is_in_place() const {
        return !is_sampling() && (spec_.sources.empty() || !is_framed(stream().content));
    }
    /// Whether, besides, each lies right behind the one before: nothing is passed over for a pick or a share.
    [[nodiscard]] bool is_contiguous() const { return is_contiguous_; }
    /// Where the record that `peek` gives lies.
    [[nodiscard]] Position position() const { return reader_->position(); }
    /// Keeps everything from `position` on in the ring, until the next call. Without a position, nothing is kept.
    void hold_from(std::optional<Position> position) { held_ = position.value_or(Ring::detached); }
    /// A record that has been popped or passed over, and is held.
    [[nodiscard]] const Record& held_at(Position position) const { return Record::at(reader_->ring().at(position)); }
    /// Whether the record's source is this module's, or it has none. Another replica's event does not show in this.
    [[nodiscard]] bool picks(const Record& record) const { return is_contiguous_ || selection_.has_source_of(record); }
    /// Where what the producer had written at the start of this step ends.
    [[nodiscard]] Position head() const { return reader_->head(); }
    /// Whether all that has been popped or passed over.
    [[nodiscard]] bool is_drained() const { return position() == head() && !has_sampled_event(); }
    /// The data records of this run before `position`, whether they were popped or skipped.
    [[nodiscard]] std::uint64_t records_passed() const { return records_ + skipped(); }
    /// Whether its data come from the network, so that a long quiet may mean that a detector has stopped.
    [[nodiscard]] bool is_fed_live() const { return spec_.fed_live; }
    /// Whether its producer may be waiting for one of the ring's readers.
    [[nodiscard]] bool is_held_back() const {
        return !stream().live && reader_->ring().used_bytes() + record_stride(stream().max_payload) > ring_bytes();
    }
    /// Whether records are known to be held up on another host, or on their way from it. Its quiet then means nothing.
    [[nodiscard]] bool is_delayed() const { return (delays() & (Ring::held_back_afar | Ring::by_network)) != 0; }
    /// Whether, in particular, they wait for the network. That ends without any module's doing.
    [[nodiscard]] bool is_kept_by_network() const { return (delays() & Ring::by_network) != 0; }
    [[nodiscard]] std::uint64_t ring_bytes() const { return reader_->ring().capacity(); }
    /// What it holds, and what it has yet to read.
    [[nodiscard]] std::uint64_t unreleased_bytes() const { return head() - std::min(held_, position()); }

private:
    friend class Context;
    friend class LinkEnd;
    friend class PacketProcessor;

    /// For a restarted module, whose predecessors have `read` this many. All else before the head is skipped.
    void rejoin(std::uint64_t read);
    void seek_opening();
    void begin_step();
    /// Returns whether it has moved on.
    bool end_step();
    [[nodiscard]] std::uint64_t skipped() const;
    [[nodiscard]] std::uint8_t delays() const {
        return reader_->has_last_batch() ? 0 : reader_->ring().shared().delays.load(std::memory_order_relaxed);
    }

    const Record* select();
    void pop_selected();
    /// These two give all records, whosever they are.
    const Record* peek_any();
    void pop_any(const Record& record);
    const Record& narrow_closing(const Record& closing);
    [[nodiscard]] bool has_sampled_event() const { return sampler_ && sampler_->has_event(); }

    const InputSpec& spec_;
    std::unique_ptr<RingReader> reader_;
    bool is_contiguous_;
    std::uint64_t batch_bytes_;  ///< A step reads no more, so that space is released and commands are heard.
    Position batch_start_ = 0;
    Position batch_end_ = 0;
    Position held_ = Ring::detached;
    Ticks watermark_ = 0;
    std::uint64_t records_ = 0;
    std::uint64_t bytes_ = 0;
    bool within_event_ = false;
    bool seeks_opening_ = false;  ///< It may have joined in the middle of an event.

    // For an input that is not contiguous:
    Selection selection_;
    const Record* selected_ = nullptr;  ///< What `peek` has found, before a closing is narrowed.
    std::vector<std::byte> closing_;
    std::uint64_t passed_over_ = 0;
    bool has_popped_ = false;

    // For a sampling input:
    std::optional<EventSampler> sampler_;
    Clock::time_point step_ends_;
    std::optional<Clock::time_point> gives_up_;
};

}  // namespace daqling
