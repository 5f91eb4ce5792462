#include "modules/emulator/faulty_source.hpp"

#include <utility>

namespace daqling {

FaultCounters::FaultCounters(Context& context)
    : malformed{context.counter("malformed")}, malformed_out{context.counter("malformed_out")} {
    constexpr std::array meanings{"packets were dropped on purpose",   "packets were duplicated on purpose",
                                  "packets were reordered on purpose", "packets were truncated on purpose",
                                  "packets were withheld on purpose",  "resets were made on purpose"};
    for (const auto fault : all_faults) {
        injected.push_back(
            context.counter("injected_" + name_of(fault), Effect::none, meanings.at(static_cast<std::size_t>(fault))));
    }
}

FaultySource::FaultySource(SourceId id, const PacketFormat& format, FaultSchedule schedule, SourceCounters account,
                           FaultCounters& counters, Context& context)
    : id_{id},
      format_{format},
      schedule_{schedule},
      tracker_{format},
      account_{account},
      counters_{counters},
      context_{context},
      output_{context.output()} {}

void FaultySource::write(const Header& header, const Fill& fill) {
    row_ = header.sequence;
    ++rows_without_progress_;
    const auto [fault, counter, bytes] = schedule_.next();
    if (fault) {
        ++counters_.injected[static_cast<std::size_t>(*fault)];
    }
    const auto overtaken = std::exchange(overtaken_, std::nullopt);
    if (fault != Fault::drop && fault != Fault::silence) {
        current_.bytes.resize(header.size);
        fill(current_.bytes, counter);
        current_.header = header;
        current_.header.size = bytes;
        if (fault == Fault::reorder) {
            overtaken_ = current_;
        } else if (fault == Fault::truncate) {
            write_malformed(current_);
        } else {
            send(current_);
        }
    }
    if (fault == Fault::duplicate) {
        send(current_);
    }
    if (overtaken) {
        send(*overtaken);
    }
    if (rows_without_progress_ > rows_of_lag) {
        declare_silent();
    }
}

void FaultySource::send(const Packet& packet) {
    const auto verdict = tracker_.judge(format_.stamp(packet.bytes));
    if (verdict.suspect) {
        deliver(suspect_, *verdict.suspect);
    } else if (verdict.suspect_malformed) {
        write_malformed(suspect_);
    }
    if (verdict.packet) {
        deliver(packet, *verdict.packet);
    } else {
        suspect_ = packet;
    }
}

void FaultySource::deliver(const Packet& packet, const Placement& placement) {
    Header header = packet.header;
    header.flags = placement.flags;
    header.sequence = placement.sequence;
    if (row_ - packet.header.sequence > rows_of_lag) {
        header.flags |= flag::mistimed;  // It has waited for its successor for longer than the watermark did.
    }
    account_.count(placement);
    output_.write(header, packet.sent());
    if (!header.has(flag::duplicate | flag::reordered | flag::mistimed)) {
        rows_without_progress_ = row_ - packet.header.sequence;
        end_ = header.end();
        silent_ = false;
    }
}

void FaultySource::write_malformed(const Packet& packet) {
    // A buffer passes over what has this flag, and so finds the hole that a reader would have left.
    Header header = packet.header;
    header.flags = flag::mistimed | flag::malformed;
    output_.write(header, packet.sent());
    ++counters_.malformed;
    ++counters_.malformed_out;
}

void FaultySource::declare_silent() {
    if (!std::exchange(silent_, true)) {
        output_.absence(id_, end_, Absence::silent);
    }
    if (!std::exchange(was_silent_, true)) {
        context_.report(Effect::loss, fmt::format(R"(source {} was silent because of its "faults")", id_));
    }
}

void FaultySource::finish() {
    if (overtaken_) {
        send(*overtaken_);
    }
    if (tracker_.has_suspect()) {
        write_malformed(suspect_);
    }
    if (rows_without_progress_ > 0 && account_.received.value() == 0) {
        declare_silent();
    }
    if (!silent_) {
        output_.absence(id_, end_, Absence::ended);
    }
}

}  // namespace daqling
