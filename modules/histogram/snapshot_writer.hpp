#pragma once

#include "daqling_core/module/context.hpp"
#include "modules/histogram/sweep.hpp"

namespace daqling::histogram {

/// Writes a table to the module's output, a piece at a time. Snapshots are numbered from 0.
class SnapshotWriter {
public:
    SnapshotWriter(CountTable& table, Tally& tally, Context& context)
        : context_{context},
          sweep_{table, tally},
          header_{.shape = table.shape(),
                  .replica = static_cast<std::uint16_t>(context.replica().index),
                  .replicas = static_cast<std::uint16_t>(context.replica().count)} {}

    [[nodiscard]] bool is_under_way() const { return sweep_.is_under_way(); }
    [[nodiscard]] std::uint32_t next_number() const { return next_number_; }

    /// One that is under way stays unfinished. `time` is the data time that has been counted.
    void begin(Ticks time, bool is_final) {
        sweep_.begin();
        time_ = time;
        header_.snapshot = next_number_++;
        header_.nanoseconds = static_cast<std::uint64_t>(context_.elapsed().count());
        header_.flags = is_final ? PieceHeader::final_flag : 0;
    }

    /// Whether a piece would leave room for two more. With less, a source that it is in line with would hold back.
    [[nodiscard]] bool has_room() const {
        Output& output = context_.output();
        return output.has_room(3 * record_stride(output.stream().max_payload) + sizeof(Header));
    }

    /// Waits if there is no room.
    Sweep::Piece write_next() {
        Output& output = context_.output();
        const Sweep::Piece piece = sweep_.next();
        header_.first_cell = piece.first;
        header_.cells = piece.cells;
        const std::size_t bytes = write_piece(header_, piece.counts, output.reserve(largest_piece(piece.cells)));
        output.commit({.size = static_cast<std::uint32_t>(bytes),
                       .kind = Kind::histogram,
                       .sequence = pieces_++,
                       .timestamp = time_});
        if (!is_under_way()) {
            output.watermark(time_);
        }
        return piece;
    }

private:
    Context& context_;
    Sweep sweep_;
    PieceHeader header_;
    Ticks time_ = 0;
    std::uint32_t next_number_ = 0;
    std::uint64_t pieces_ = 0;
};

}  // namespace daqling::histogram
