#include "daqling_core/module/fragment_source.hpp"

#include <algorithm>

namespace daqling {
namespace {

/// For a tracker: what the payload does not say comes whole from the stamp.
PacketFormat with_every_field(PacketFormat format) {
    for (FieldSum* sum : {&format.sequence, &format.timestamp}) {
        if (sum->empty()) {
            sum->push_back({.bytes = 8, .bits = 64});
        }
    }
    return format;
}

}  // namespace

void FragmentStream::plan(Planner& planner) const {
    std::vector<SourceId> ids = sources;
    std::ranges::sort(ids);
    if (ids.empty() || std::ranges::adjacent_find(ids) != ids.end()) {
        planner.refuse("sources", "needs at least one source, and each only once");
    }
    Stream stream{.clock_hz = format.clock_hz,
                  .groups = {{format, ids, ids}},
                  .max_payload = format.fixed_size.value_or(max_size)};
    if (stream.max_payload > max_payload_bytes) {
        planner.refuse("max_size", "cannot give a payload of more than {}", Size{max_payload_bytes}.text());
    }
    if (format.span > 0) {
        stream.volume.bytes_per_tick =
            static_cast<double>(ids.size() * record_stride(stream.max_payload)) / format.span;
    }
    planner.set_output(std::move(stream));
}

SourceId check_fragment(const Stream& stream, const Stamp& stamp, std::span<const std::byte> payload) {
    const auto& [format, sources, expected] = stream.groups.at(0);
    if (payload.size() != format.fixed_size.value_or(payload.size())) {
        throw Error{"a payload has {} bytes, and its format has {}", payload.size(), stream.max_payload};
    }
    if (payload.size() > stream.max_payload) {
        throw Error{R"(a payload has {} bytes, and "max_size" is {})", payload.size(), stream.max_payload};
    }
    if (payload.size() < format.header_bytes()) {
        throw Error{"a payload has {} bytes, and its format's fields take {}", payload.size(), format.header_bytes()};
    }
    const SourceId id = format.source.empty() ? stamp.source.value_or(sources.front())
                                              : static_cast<SourceId>(format.read(format.source, payload));
    if (!std::ranges::binary_search(sources, id)) {
        throw Error{R"(source {} is not among the "sources", {})", id, Value::list_of(sources).brief()};
    }
    return id;
}

FragmentSource::FragmentSource(Context& context)
    : context_{context},
      output_{context.output()},
      group_{output_.stream().groups.at(0)},
      malformed_{context.loss_counter("malformed", "malformed: with a sequence or time that fits no neighbour")} {
    const SequenceTracker fresh{with_every_field(group_.format)};
    for (const auto id : group_.sources) {
        Origin& origin = origins_.emplace(id, Origin{context.add_source(id), fresh}).first->second;
        if (origin.account.received.value() > 0) {
            origin.tracker.resume(*origin.account.bookmark);
            origin.next_sequence = origin.account.bookmark->counter + 1;
        }
    }
}

Progress FragmentSource::step(Context& context) {
    if (!context.stopping()) {
        const Progress progress = context.paused() ? Progress::idle() : generate();
        if (progress.state != Progress::State::done) {
            write_watermark();
            return progress;
        }
    }
    finish();
    write_watermark();
    close_accounts();
    return Progress::done();
}

Ticks FragmentSource::read_clock() {
    const auto now = std::chrono::nanoseconds{std::chrono::system_clock::now().time_since_epoch()}.count();
    advance(static_cast<Ticks>(static_cast<long double>(now) * output_.stream().clock_hz / 1e9L));
    return promised_;
}

void FragmentSource::write(const Stamp& stamp, std::span<const std::byte> payload) {
    const SourceId id = check_fragment(output_.stream(), stamp, payload);
    Origin& origin = origins_.at(id);
    const PacketFormat& format = group_.format;
    PacketStamp read = format.stamp(payload);
    if (format.sequence.empty()) {
        read.counter = stamp.sequence.value_or(origin.next_sequence);
        origin.next_sequence = read.counter + 1;
    }
    if (format.timestamp.empty()) {
        read.time = stamp.timestamp ? *stamp.timestamp : read_clock();
    }
    const auto verdict = format.sequence.empty() && format.timestamp.empty()
                             ? SequenceTracker::Verdict{.packet = origin.tracker.believe(read)}
                             : origin.tracker.judge(read);
    malformed_ += verdict.suspect_malformed ? 1 : 0;
    if (verdict.suspect) {
        deliver(id, origin, *verdict.suspect, origin.suspect);
    }
    if (verdict.packet) {
        deliver(id, origin, *verdict.packet, payload);
    } else {
        origin.suspect.assign(payload.begin(), payload.end());
    }
    if (bytes_since_watermark_ >= bytes_between_watermarks + origins_.size() * sizeof(Header)) {
        write_watermark();
    }
}

void FragmentSource::deliver(SourceId id, Origin& origin, const Placement& placement,
                             std::span<const std::byte> payload) {
    if (placement.time_went_back && context_.matched_by_time()) {
        throw Error{"the time of source {} jumps back to {}, and this topology matches by time", id,
                    placement.timestamp};
    }
    const Header header{.flags = placement.flags,
                        .source = id,
                        .span = group_.format.span,
                        .sequence = placement.sequence,
                        .timestamp = placement.timestamp};
    output_.write(header, payload);
    *origin.account.bookmark = origin.tracker.bookmark();
    origin.account.count(placement);
    bytes_since_watermark_ += record_stride(payload.size());
    // A time counts once something vouches for it: the counter beside a span, or the next fragment.
    if (const auto settled = origin.tracker.settled_time();
        settled && !header.has(flag::duplicate | flag::reordered | flag::mistimed)) {
        origin.reached = header.span > 0 ? header.end() - jitter_allowed(header.span) : *settled;
    }
}

void FragmentSource::write_watermark() {
    Ticks slowest = end_of_time;
    for (const auto& [id, origin] : origins_) {
        slowest = std::min(slowest, origin.reached);
    }
    output_.watermark(std::max(promised_, slowest));
    bytes_since_watermark_ = 0;
}

void FragmentSource::close_accounts() {
    for (const auto id : group_.sources) {
        const Origin& origin = origins_.at(id);
        malformed_ += origin.tracker.has_suspect() ? 1 : 0;
        if (origin.account.received.value() == 0 && output_.records() > 0) {
            context_.report(Effect::loss, fmt::format("source {} gave nothing", id));
        }
    }
}

}  // namespace daqling
