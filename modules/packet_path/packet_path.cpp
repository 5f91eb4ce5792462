#include "modules/packet_path/packet_path.hpp"

#include <algorithm>

#include "daqling_core/ring/prefetch.hpp"

namespace daqling {
namespace {

/// Of the largest packet of each learned source, together. A source may have two of its packets kept aside.
constexpr std::size_t max_bytes_of_learned_sources = 512U << 20U;

}  // namespace

PacketPath::PacketPath(const ReaderSettings& settings, Context& context)
    : settings_{settings},
      context_{context},
      output_{context.output()},
      header_bytes_{settings.format.header_bytes()},
      max_lag_{settings.max_lag.ticks(output_.stream().clock_hz)},
      clock_range_{context.matched_by_time() ? range_of(settings.format.timestamp) : 0},
      at_once_{output_, 0},
      malformed_{context.loss_counter(
          "malformed", "malformed: cut short, of a wrong length, or with a counter or time that fits no neighbour")},
      dropped_{context.loss_counter("dropped", "packets were dropped because the ring was full")},
      unlearned_{context.loss_counter(
          "unlearned", fmt::format(R"(packets came from more sources than can be learned: {}, with packets of {} )"
                                   R"(together. Is the "format" right?)",
                                   max_learned_sources, Size{max_bytes_of_learned_sources}.text()))} {
    for (const auto id : output_.stream().sources()) {
        add_source(id).expected = true;
    }
    if (clock_range_ != 0 && sources_.size() > 1) {
        first_packets_.emplace(sources_.size(), clock_range_, max_lag_, output_.ring_bytes() / 4);
    }
}

bool PacketPath::has_right_length(const Pieces& packet) const {
    const PacketFormat& format = settings_.format;
    return packet.first.size() >= header_bytes_ && packet.size <= output_.stream().max_payload &&
           packet.size == format.fixed_size.value_or(packet.size) &&
           (format.size.empty() || format.read(format.size, packet.first) == packet.size);
}

PacketPath::Source* PacketPath::find_or_learn(SourceId id, std::size_t packet_bytes) {
    const auto known = by_id_.find(id);
    Source* source = known != by_id_.end() ? known->second : nullptr;
    if (source != nullptr && (source->expected || packet_bytes <= source->largest_packet)) [[likely]] {
        return source;
    }
    const std::size_t more = packet_bytes - (source != nullptr ? source->largest_packet : 0);
    if (bytes_of_learned_sources_ + more > max_bytes_of_learned_sources) {
        return nullptr;
    }
    source = source != nullptr ? source : learn(id);
    if (source != nullptr) {
        source->largest_packet = packet_bytes;
        bytes_of_learned_sources_ += more;
    }
    return source;
}

PacketPath::Source* PacketPath::learn(SourceId id) {
    if (sources_.size() == settings_.sources.ids.size() + max_learned_sources) {
        return nullptr;
    }
    try {
        add_source(id);
    } catch (const Error&) {
        return nullptr;  // The accounts outlast a restart, so those of the sources from before it count too.
    }
    if (!settings_.sources.ids.empty() && sources_.size() == settings_.sources.ids.size() + 1) {
        context_.report(Effect::none, fmt::format(R"(source {} is the first to come that is not in "sources")", id));
    }
    return &sources_.back();
}

PacketPath::Source& PacketPath::add_source(SourceId id) {
    Source& source = sources_.emplace_back(Source{id, context_.add_source(id), SequenceTracker{settings_.format}});
    if (source.account.received.value() > 0) {
        source.tracker.resume(*source.account.bookmark);
    }
    by_id_[id] = &source;
    return source;
}

void PacketPath::receive(Burst& burst, Ticks arrival, Errands* later) {
    malformed_ += burst.malformed;
    burst_in_room_ = burst.in_room ? &burst : nullptr;
    deferred_ = later;
    for (packet_in_hand_ = 0; packet_in_hand_ < burst.packets.size(); ++packet_in_hand_) {
        take(burst.packets[packet_in_hand_], arrival, later);
    }
    burst_in_room_ = nullptr;
    deferred_ = nullptr;
}

void PacketPath::make_way() {
    if (Burst* burst = std::exchange(burst_in_room_, nullptr)) {
        burst->vacate_room(packet_in_hand_);
    }
}

void PacketPath::take(const Burst::Packet& packet, Ticks arrival, Errands* later) {
    if (!has_right_length(packet.payload)) {
        ++malformed_;
        return;
    }
    PacketStamp stamp = settings_.format.stamp(packet.payload.first);
    if (settings_.format.source_is_sender) {
        stamp.source = settings_.senders.id_of(packet.sender);
    }
    if (settings_.format.timestamp.empty()) {
        stamp.time = last_arrival_ = std::max(last_arrival_, arrival);
    }
    Source* source = find_or_learn(stamp.source + settings_.source_offset, packet.payload.size);
    if (source == nullptr) {
        ++unlearned_;
        return;
    }
    if (!first_packets_) {
        judge(*source, stamp, packet.payload, later);
        return;
    }
    stamp.source = source->id;
    first_packets_->add(stamp, packet.payload, source->expected);
    if (first_packets_->are_enough()) {
        release_first_packets();
    }
}

void PacketPath::release_first_packets() {
    if (const auto first = std::exchange(first_packets_, std::nullopt)) {
        make_way();
        if (const auto& earliest = first->earliest()) {
            first_source_ = by_id_.at(earliest->source);
            first_time_ = earliest->time;
        }
        for (const auto& [stamp, packet] : first->packets()) {
            judge(*by_id_.at(stamp.source), stamp, {packet}, nullptr);
        }
    }
}

void PacketPath::line_up(Source& source, Ticks time) {
    if (first_source_ == nullptr) {
        first_source_ = is_stray(source) ? nullptr : &source;
        first_time_ = time;
        return;
    }
    const Ticks now = newest_ != 0 ? newest_ : first_time_;
    const std::int64_t ahead = shortest_way(now % clock_range_, time, clock_range_);
    const Ticks behind = ahead < 0 ? 0 - static_cast<Ticks>(ahead) : 0;
    // Any further back, it is more likely a corrupt time, which the next packets will show.
    if (behind > now && behind <= std::min(max_lag_, clock_range_ / 4) && !is_stray(source)) {
        throw Error{R"(source {} begins just before a wrap of the clock, and source {} has begun after it. Start the )"
                    R"(run again, or list them in "sources", which are waited for and lined up)",
                    source.id, first_source_->id};
    }
    source.tracker.begin_near(now);
}

void PacketPath::judge(Source& source, const PacketStamp& stamp, const Pieces& packet, Errands* later) {
    if (clock_range_ != 0 && source.account.received.value() == 0) {
        line_up(source, stamp.time);
    }
    const auto verdict = source.tracker.judge(stamp);
    malformed_ += verdict.suspect_malformed ? 1 : 0;
    if (verdict.suspect) {
        make_way();
        deliver(source, *verdict.suspect, {source.suspect}, nullptr);
    }
    if (verdict.packet) {
        deliver(source, *verdict.packet, packet, later);
    } else {
        packet.copy_to(source.suspect);
    }
    if (burst_in_room_ == nullptr &&
        bytes_written_ - bytes_at_last_burst_ >= bytes_between_watermarks + sources_.size() * sizeof(Header)) {
        end_burst();
    }
}

void PacketPath::deliver(Source& source, const Placement& placement, const Pieces& packet, Errands* later) {
    if (placement.time_went_back && context_.matched_by_time()) {
        throw Error{"the time of source {} jumps back to {}, and this topology matches by time", source.id,
                    placement.timestamp};
    }
    Header header{.flags = placement.flags,
                  .source = source.id,
                  .span = settings_.format.span,
                  .sequence = placement.sequence,
                  .timestamp = placement.timestamp};
    *source.account.bookmark = source.tracker.bookmark();
    source.account.count(placement);
    const bool in_order = !header.has(flag::duplicate | flag::reordered | flag::mistimed);
    release_doubted(source, in_order && source.doubted && header.timestamp < source.doubted->timestamp);
    // Where time is matched, a record from the far future would hold the ring until that future has come.
    const bool time_matters = context_.matched_by_time() && !settings_.format.timestamp.empty();
    if (time_matters && is_stray(source) && header.timestamp > saturating_add(newest_, max_lag_)) {
        header.flags |= flag::mistimed;
    }
    if (time_matters && in_order && !is_stray(source) && is_doubtful(source, header)) {
        source.doubted = header;
        source.end_before_doubt = source.end;
        packet.copy_to(source.doubted_packet);
    } else {
        write(source, header, packet, later);
    }
    follow(source, placement, header);
}

bool PacketPath::is_doubtful(const Source& source, const Header& header) const {
    // Doubt costs only a copy: the watermark waits for the next packet in any case.
    constexpr Ticks usual_steps = 16;
    return !source.reached ||
           (header.span == 0 && saturating_subtract(header.timestamp, source.end) / usual_steps > source.last_step);
}

void PacketPath::release_doubted(Source& source, bool mistimed) {
    if (auto header = std::exchange(source.doubted, std::nullopt)) {
        make_way();
        if (mistimed) {
            header->flags |= flag::mistimed;
            source.end = source.end_before_doubt;
        }
        write(source, *header, {source.doubted_packet}, nullptr);
    }
}

void PacketPath::write(Source& source, Header header, const Pieces& packet, Errands* later) {
    const bool is_copied = output_.has_ring_readers();
    source.last_was_dropped = (is_copied && !can_write(packet.size)) || is_congested();
    if (source.last_was_dropped) {
        note_drop();
        return;
    }
    header.size = static_cast<std::uint32_t>(packet.size);
    if (!output_.in_line().empty()) {
        hand_in_line(header, packet, later);
    }
    if (is_copied) {
        std::byte* into = output_.reserve(packet.size).data();
        // Where the header will go some packets from now, if they are like this one. Stores wait for each other.
        prefetch_line<true>(into - sizeof(Header) + 4 * record_stride(packet.size));
        if (later != nullptr) {
            later->add_copy(into, packet);
        } else {
            packet.copy_to(into);
        }
    }
    output_.commit_aside(header);
    bytes_written_ += record_stride(packet.size);
}

void PacketPath::hand_in_line(const Header& header, const Pieces& packet, Errands* later) {
    if (later != nullptr) {
        later->add_for_in_line(header, packet);
        return;
    }
    // This one cannot wait for the end of the turn, and must not overtake those that do.
    Errands& errands = deferred_ != nullptr ? *deferred_ : at_once_;
    errands.add_for_in_line(header, packet);
    errands.process_in_line();
}

void PacketPath::note_drop() {
    if ((++dropped_).value() == 1) {
        context_.report(Effect::irreproducible,
                        output_.in_line().empty()
                            ? R"(its ring was full. Raise "ring", or find the module that is too slow)"
                            : R"(its ring was full, or that of a module in line. Find the module that is too slow)");
    }
}

void PacketPath::follow(Source& source, const Placement& placement, const Header& header) {
    if (header.has(flag::reordered)) {
        const auto gap = std::ranges::upper_bound(source.gaps, header.sequence, {}, &Gap::end_sequence);
        if (gap != source.gaps.end() && placement.lost < 0 && header.end() > gap->since && --gap->missing == 0) {
            source.gaps.erase(gap);
        }
    }
    // Only a packet that moves its source on shows that the source is alive.
    if (header.has(flag::duplicate | flag::reordered | flag::mistimed)) {
        return;
    }
    if (placement.lost > 0) {
        source.gaps.push_back({header.sequence, static_cast<std::uint64_t>(placement.lost),
                               source.reached.value_or(saturating_subtract(source.end, 1))});
    }
    while (!source.gaps.empty() && header.sequence - source.gaps.front().end_sequence >= settings_.max_disorder) {
        source.gaps.pop_front();
    }
    // It may only double at a time, so that a leap which proves real does not make the next one usual.
    source.last_step = std::min(saturating_subtract(header.end(), source.end), 2 * source.last_step + 1);
    source.end = header.end();
    if (is_stray(source)) {
        return;
    }
    // A time counts once something vouches for it: its arrival, the counter beside a span, or the next packet.
    if (settings_.format.timestamp.empty()) {
        source.reached = header.timestamp;
    } else if (const auto settled = source.tracker.settled_time()) {
        source.reached = header.span > 0 ? header.end() - jitter_allowed(header.span) : *settled;
        earliest_ = std::min(earliest_.value_or(end_of_time), *settled);
    }
    if (source.reached && *source.reached > newest_) {
        lag_clock_ += newest_ == 0 ? 0 : std::min(*source.reached - newest_, max_lag_ / 4 + 1);
        newest_ = *source.reached;
    }
    source.heard_at = lag_clock_;
    if (std::exchange(source.silent, false) && source.expected) {
        context_.clear_alarm(fmt::format("silent source {}", source.id));
    }
}

Ticks PacketPath::overdue_time() {
    // Only a module that matches by time holds the ring until the watermark moves.
    if (!context_.matched_by_time()) {
        return 0;
    }
    const std::uint64_t ring = output_.ring_bytes();
    if (checkpoints_.empty() || bytes_written_ - checkpoints_.back().bytes >= ring / 64) {
        checkpoints_.push_back({bytes_written_, newest_});
    }
    for (; bytes_written_ - checkpoints_.front().bytes > ring / 2; checkpoints_.pop_front()) {
        overdue_ = checkpoints_.front().newest;
    }
    return overdue_;
}

Ticks PacketPath::wait_for(Source& source, Ticks overdue) {
    if (is_stray(source)) {
        return end_of_time;
    }
    const Ticks too_old = saturating_subtract(newest_, max_lag_);
    while (!source.gaps.empty() && source.gaps.front().since < std::max(overdue, too_old)) {
        if (source.gaps.front().since >= too_old) {
            note_overdue();
        }
        source.gaps.pop_front();
    }
    // What has not yet arrived will have a later time than what has.
    Ticks reached = settings_.format.timestamp.empty() ? newest_ : source.reached.value_or(earliest_.value_or(0));
    if (settings_.sparse) {
        const Ticks passed = std::max(overdue, too_old);
        if (source.doubted && source.doubted->timestamp <= passed) {
            release_doubted(source, false);
        }
        reached = std::max(reached, passed);
    } else if (!source.silent && lag_clock_ - source.heard_at > max_lag_) {
        declare_silent(source, R"(for more than "max_lag")");
    } else if (!source.silent && reached < overdue) {
        declare_silent(source, "or behind the others for as long as half the ring lasts");
        note_overdue();
    }
    const Ticks earliest = source.doubted ? std::min(reached, source.doubted->timestamp) : reached;
    if (source.silent) {
        return end_of_time;
    }
    return source.gaps.empty() ? earliest : std::min(earliest, source.gaps.front().since);
}

void PacketPath::note_overdue() {
    if (!std::exchange(was_overdue_, true)) {
        context_.report(Effect::irreproducible,
                        R"(gave up waiting for packets when half its ring was full. A larger "ring" waits longer)");
    }
}

void PacketPath::declare_silent(Source& source, std::string_view why) {
    release_doubted(source, source.tracker.ends_with_wild_time(max_lag_));
    if (!can_write(sizeof(Absence)) || is_congested()) {
        return;
    }
    source.silent = true;
    output_.absence(source.id, source.end, Absence::silent);
    if (source.expected) {
        context_.raise_alarm(fmt::format("silent source {}", source.id), fmt::format("source {} is silent", source.id));
    }
    if (!std::exchange(source.was_silent, true)) {
        context_.report(source.expected ? Effect::loss : Effect::none,
                        fmt::format("source {} was silent {}", source.id, why));
    }
}

void PacketPath::end_burst() {
    bytes_at_last_burst_ = bytes_written_;
    const Ticks overdue = overdue_time();
    Ticks watermark = newest_;
    for (auto& source : sources_) {
        watermark = std::min(watermark, wait_for(source, overdue));
    }
    // At the start, a source that is not known yet gets as long to appear as one that is.
    const bool learning =
        settings_.sources.ids.empty() && !settings_.format.timestamp.empty() && lag_clock_ <= max_lag_;
    if (learning) {
        watermark = std::min(watermark, overdue);
    }
    if (can_write(0)) {
        output_.watermark(watermark);
    }
}

void PacketPath::stop_doubting(bool also_first) {
    for (auto& source : sources_) {
        if (source.doubted && (also_first || source.reached)) {
            release_doubted(source, !settings_.sparse && source.tracker.ends_with_wild_time(max_lag_));
        }
    }
}

std::uint64_t PacketPath::never_seen() const {
    std::uint64_t lost = 0;
    for (const auto& source : sources_) {
        lost += source.account.lost.value();
    }
    return saturating_subtract(lost, malformed_.value());
}

void PacketPath::finish() {
    release_first_packets();
    if (malformed_.value() == 0 &&
        std::ranges::none_of(sources_, [](const Source& source) { return source.account.received.value() > 0; })) {
        context_.report(Effect::none, "no packet came");
    }
    for (auto& source : sources_) {
        malformed_ += source.tracker.has_suspect() ? 1 : 0;
        release_doubted(source, source.tracker.ends_with_wild_time(max_lag_));
        if (source.account.received.value() == 0 && !settings_.sparse) {
            declare_silent(source, "for the whole run");
        }
        if (!source.silent) {
            output_.absence(source.id, source.end, source.last_was_dropped ? Absence::lost : Absence::ended);
        }
    }
}

}  // namespace daqling
