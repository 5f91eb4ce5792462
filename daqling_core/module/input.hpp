#pragma once

#include <algorithm>
#include <memory>
#include <optional>

#include "daqling_core/module/spec.hpp"
#include "daqling_core/ring/ring_reader.hpp"

namespace daqling {

/// One ring that a module reads. Records that it has popped are released after each step, unless it holds them.
class Input {
public:
    Input(const InputSpec& spec, std::shared_ptr<Ring> ring, std::uint64_t run, Doorbell* writer)
        : spec_{spec},
          reader_{std::make_unique<RingReader>(std::move(ring), run, spec.cursor, writer)},
          batch_bytes_{std::min<std::uint64_t>(reader_->ring().capacity() / 8, 1U << 20U)} {}

    /// The module that it comes from.
    [[nodiscard]] const std::string& name() const { return spec_.from; }
    [[nodiscard]] const Stream& stream() const { return spec_.stream; }
    /// The sources to expect: those that the topology picks, else all of the stream's.
    [[nodiscard]] std::vector<SourceId> sources() const {
        return spec_.sources.empty() ? spec_.stream.sources() : spec_.sources;
    }

    /// The next record, markers included; null when this step's batch is used up.
    [[nodiscard]] const Record* peek() {
        while (reader_->position() < batch_end_) {
            const Record* record = reader_->peek();
            if (record == nullptr || picks(*record)) {
                return record;
            }
            unpicked_ += record->is_data() ? 1 : 0;
            reader_->pop(*record);
        }
        return nullptr;
    }

    /// Moves past the record that `peek` gave.
    void pop(const Record& record) {
        if (record.is_data()) {
            ++records_;
            bytes_ += record.size;
        } else if (record.kind == Kind::watermark) {
            watermark_ = std::max(watermark_, record.timestamp);
        }
        reader_->pop(record);
    }

    /// Whether the run's last record has been popped.
    [[nodiscard]] bool ended() const { return reader_->ended(); }
    /// Whether it ended because its producer died, or because the run was aborted.
    [[nodiscard]] bool broken_off() const { return reader_->broken_off(); }
    /// The latest watermark popped; `end_of_time` once the input has ended.
    [[nodiscard]] Ticks watermark() const { return ended() ? end_of_time : watermark_; }
    /// The same, but the end does not change it.
    [[nodiscard]] Ticks stated_watermark() const { return watermark_; }

    /// Whether each record lies in the ring right behind the one before. Not so if sources are picked; and a sampling
    /// input gives copies, which are gone at the next `peek`.
    [[nodiscard]] bool is_contiguous() const { return !reader_->sampling() && spec_.sources.empty(); }
    /// Where the record that `peek` gives lies.
    [[nodiscard]] Position position() const { return reader_->position(); }
    /// Keeps everything from `position` on in the ring, until the next call. Without a position, nothing is kept.
    void hold_from(std::optional<Position> position) { held_ = position.value_or(Ring::detached); }
    /// A record that has been popped or passed over, and is held.
    [[nodiscard]] const Record& held_at(Position position) const { return Record::at(reader_->ring().at(position)); }
    /// Whether `peek` gives this record, and does not pass over it.
    [[nodiscard]] bool picks(const Record& record) const {
        return spec_.sources.empty() || record.kind == Kind::watermark ||
               std::ranges::binary_search(spec_.sources, record.source);
    }
    /// Where what the producer had written at the start of this step ends.
    [[nodiscard]] Position head() const { return reader_->head(); }
    /// Whether all that has been popped or passed over.
    [[nodiscard]] bool is_drained() const { return position() == head(); }
    /// Whether its data come from the network, so that a long quiet may mean that a detector has stopped.
    [[nodiscard]] bool is_fed_live() const { return spec_.fed_live; }
    /// Whether its producer may be waiting for one of the ring's readers.
    [[nodiscard]] bool is_held_back() const {
        return !stream().live && reader_->ring().used_bytes() + record_stride(stream().max_payload) > ring_bytes();
    }
    [[nodiscard]] std::uint64_t ring_bytes() const { return reader_->ring().capacity(); }
    /// What it holds, and what it has yet to read.
    [[nodiscard]] std::uint64_t unreleased_bytes() const { return head() - std::min(held_, position()); }

private:
    friend class Context;

    const InputSpec& spec_;
    std::unique_ptr<RingReader> reader_;
    std::uint64_t batch_bytes_;  ///< A step reads no more, so that space is released and commands are heard.
    Position batch_start_ = 0;
    Position batch_end_ = 0;
    Position held_ = Ring::detached;
    Ticks watermark_ = 0;
    std::uint64_t records_ = 0;
    std::uint64_t bytes_ = 0;
    std::uint64_t unpicked_ = 0;
};

}  // namespace daqling
