#include "modules/latency_buffer/held_stream.hpp"

#include <algorithm>

namespace daqling {

HeldStream::HeldStream(Input& input, Counter late, Counter evicted)
    : input_{input}, late_{late}, evicted_{evicted}, held_from_{input.position()} {
    for (const auto id : input.sources()) {
        sources_.try_emplace(sources_.end(), id);
    }
}

bool HeldStream::is_fragment(const Record& record) const {
    return record.is_data() && !record.has(flag::mistimed) && input_.picks(record);
}

bool HeldStream::read_until(Ticks time, Ticks floor) {
    // A live source would drop its newest data once the ring is full, so the oldest are given up before that.
    const std::uint64_t most_held = input_.ring_bytes() / 8 * 7;
    const Position keep_from = input_.stream().live ? saturating_subtract(input_.head(), most_held) : 0;
    while (const Record* record =
               input_.stated_watermark() < time || input_.position() < keep_from ? input_.peek() : nullptr) {
        take(*record, std::max(floor, released_until_));
        input_.pop(*record);
    }
    while (held_from_ < input_.position()) {
        const Record& oldest = input_.held_at(held_from_);
        if (is_fragment(oldest)) {
            if (oldest.end() > floor && held_from_ >= keep_from) {
                break;
            }
            evicted_ += oldest.end() > floor ? 1 : 0;
            released_until_ = std::max(released_until_, oldest.end());
        }
        held_from_ += oldest.bytes().size();
    }
    input_.hold_from(held_from_);
    return input_.watermark() >= time;
}

void HeldStream::take(const Record& record, Ticks floor) {
    if (record.kind == Kind::absence) {
        sources_[record.source].note_absence(record.as<Absence>());
    } else if (record.has(flag::mistimed)) {
        late_ += record.has(flag::duplicate) ? 0 : 1;
    } else if (record.is_data()) {
        late_ += record.timestamp < input_.stated_watermark() && !record.has(flag::duplicate) ? 1 : 0;
        Coverage& source = sources_[record.source];
        source.forget_before(floor);
        source.add(record);
    }
}

void HeldStream::answer(Window window, Output& output, std::vector<Missing>& missing) {
    for (Position position = held_from_; position < input_.position();) {
        const Record& record = input_.held_at(position);
        if (is_fragment(record) && window.overlaps({record.timestamp, record.end()})) {
            output.write(record);
        }
        position += record.bytes().size();
    }
    const bool has_ended = input_.stated_watermark() < window.end;
    for (const auto& [id, source] : sources_) {
        auto reason = source.judge(window, has_ended);
        if (window.begin < released_until_) {
            reason = Absence::lost;  // It was evicted, or the trigger has gone behind its own watermark.
        } else if (reason && !is_loss(*reason) && has_ended && input_.broken_off()) {
            reason = Absence::silent;
        }
        if (reason && input_.stream().expects(id)) {
            missing.push_back({id, *reason});
        }
    }
}

}  // namespace daqling
