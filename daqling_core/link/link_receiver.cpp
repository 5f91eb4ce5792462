#include "daqling_core/link/link_receiver.hpp"

namespace daqling {
namespace {

/// After a delay, its readers' own consumers need a moment to hear of the records too.
constexpr Duration delay_lingers = std::chrono::milliseconds{500};

}  // namespace

LinkReceiver::LinkReceiver(LinkRig& rig, Context& context)
    : LinkEnd{rig, context},
      output_{context.output()},
      holds_credits_{output_.stream().content == Content::decisions},
      first_position_{output_.position()},
      released_{first_position_} {}

Progress LinkReceiver::step(Context& /*context*/) {
    bool has_moved = listen();
    if (is_aborted()) {
        return end(true);
    }
    const Position position = output_.position();
    if (const Line::Arrival* batch = line().front()) {
        const auto is = [&](BatchTag tag) { return batch->tag == static_cast<std::uint16_t>(tag); };
        if (!is(BatchTag::records) && !is(BatchTag::piece)) {
            const bool is_whole = is(BatchTag::end) && pieces_.empty();
            line().pop();
            line().acknowledge();
            line().transmit();
            return end(!is_whole);
        }
        if (take({batch->bytes.data<std::byte>(), batch->bytes.size()}, is(BatchTag::piece))) {
            line().pop();
            has_moved = true;
        }
    } else if (is_severed()) {
        return end(true);
    }
    if (holds_credits_) {
        released_ = std::max(released_, output_.released());
        line().set_note(released_ - first_position_);
    }
    line().transmit();
    show_delays();
    return has_moved || output_.position() != position ? Progress::busy() : wait();
}

bool LinkReceiver::take(std::span<const std::byte> bytes, bool is_piece) {
    if (!is_checked_) {
        if (is_piece || !pieces_.empty()) {
            pieces_.insert(pieces_.end(), bytes.begin(), bytes.end());
        }
        try {
            if (!is_piece) {
                check_batch(pieces_.empty() ? bytes : pieces_, output_.ring_bytes());
            } else if (pieces_.size() > output_.ring_bytes()) {
                throw Error{R"(a record does not fit the ring of {} bytes. Raise "ring" of its module)",
                            output_.ring_bytes()};
            }
        } catch (const Error& error) {
            (void)end(true);
            throw Error{R"(refuses what host "{}" has sent: {})", rig().settings.far_host, error.what()};
        }
        is_checked_ = !is_piece;
    }
    return is_piece || unpack(pieces_.empty() ? bytes : pieces_);
}

bool LinkReceiver::unpack(std::span<const std::byte> batch) {
    while (unpacked_ < batch.size()) {
        const Header header = header_at(batch.subspan(unpacked_));
        if (!output_.has_room(header.size)) {
            wanted_room_ = header.size;
            return false;
        }
        output_.write(header, batch.subspan(unpacked_ + sizeof header, header.size));
        if (header.kind == Kind::watermark) {
            ring_of(output_).watermark.store(header.timestamp, std::memory_order_relaxed);
        }
        unpacked_ += record_stride(header.size);
    }
    unpacked_ = 0;
    is_checked_ = false;
    pieces_.clear();
    return true;
}

void LinkReceiver::show_delays() {
    const auto now = Clock::now();
    // A backlog is the network's doing, unless this ring is too full for it.
    const bool is_catching_up = (line().far_note() & note_of_backlog) != 0 && !is_checked_;
    if (is_cut() || line().has_gap() || is_catching_up || (line().far_note() & Ring::by_network) != 0) {
        delayed_until_ = now + delay_lingers;
    }
    const auto delays = static_cast<std::uint8_t>((line().far_note() & (Ring::held_back_afar | Ring::has_reserve)) |
                                                  (now < delayed_until_ ? Ring::by_network : 0));
    if (auto& shown = ring_of(output_).delays; shown.load(std::memory_order_relaxed) != delays) {
        shown = delays;
    }
}

Progress LinkReceiver::end(bool is_broken_off) {
    if (is_broken_off) {
        ring_of(output_).broken_run = context().run().number;
    }
    return Progress::done();
}

Progress LinkReceiver::wait() {
    const bool is_full = line().front() != nullptr;
    const bool awaits_release = holds_credits_ && released_ < output_.position();
    return rest(is_full ? Activity::waiting_for_space : Activity::waiting_for_input,
                is_full || awaits_release ? Doorbell::space : Doorbell::command, Line::pulse_period, [&] {
                    return (is_full && output_.has_room(wanted_room_)) ||
                           (awaits_release && output_.released() > released_);
                });
}

}  // namespace daqling
