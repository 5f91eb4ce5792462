#include "modules/event_builder/event_writer.hpp"

namespace daqling {
namespace {

std::string alarm_for(SourceId source) { return fmt::format("silent source {}", source); }

}  // namespace

EventWriter::EventWriter(const BuilderSettings& settings, Context& context, Replica share)
    : context_{context},
      output_{context.output()},
      share_{share},
      min_sources_{settings.min_sources},
      events_{context.counter("events")},
      incomplete_{context.counter("incomplete")},
      cut_{context.counter("cut")},
      with_loss_{context.loss_counter("with_loss", "events are incomplete because data were lost")},
      late_{context.loss_counter("late",
                                 "fragments did not come in time for their event, and lie between events, flagged")},
      duplicate_{context.counter("duplicate", Effect::none, "duplicate fragments lie between events, flagged")} {
    if (share.count > 1) {
        left_to_replicas_ = context.counter("left_to_replicas");
    }
}

void EventWriter::open(std::uint64_t number, Ticks time, std::span<const std::byte> opening) {
    is_open_ = true;
    is_ours_ = share_.takes(number);
    number_ = number;
    if (is_ours_) {
        output_.write({.kind = Kind::event_open, .sequence = number, .timestamp = time}, opening);
    }
}

void EventWriter::put_aside(Header header, std::span<const std::byte> payload) {
    if (left_to_replicas_ && !share_.takes(header.sequence)) {
        ++*left_to_replicas_;
        return;
    }
    if (header.has(flag::duplicate)) {
        ++duplicate_;
    } else {
        header.flags |= flag::late;
        ++late_;
        report_impatience();
    }
    if (is_open_ && is_ours_) {
        aside_.push_back({header, {payload.begin(), payload.end()}});
    } else {
        output_.write(header, payload);
    }
}

void EventWriter::close(Ticks time, std::vector<Missing>& missing) {
    is_open_ = false;
    if (is_ours_) {
        if (!missing.empty() || !silent_.empty()) {
            // Of several reasons for one source, the gravest stays.
            std::ranges::sort(missing, {}, [](const Missing& each) {
                return std::pair{each.source, ~static_cast<std::uint32_t>(each.reason)};
            });
            missing.erase(std::ranges::unique(missing, {}, &Missing::source).begin(), missing.end());
            account_for(missing);
        }
        output_.close_event(number_, time, missing);
        ++events_;
        for (const auto& [header, payload] : aside_) {
            output_.write(header, payload);
        }
        aside_.clear();
    }
    missing.clear();
}

void EventWriter::account_for(std::span<const Missing> missing) {
    std::erase_if(silent_, [&](SourceId source) {
        const bool is_back = !std::ranges::binary_search(missing, source, {}, &Missing::source);
        if (is_back) {
            context_.clear_alarm(alarm_for(source));
        }
        return is_back;
    });
    if (missing.empty()) {
        return;
    }
    ++incomplete_;
    ++((closing_flags(missing) & flag::cut) != 0 ? cut_ : with_loss_);
    for (const auto& [source, reason] : missing) {
        if (is_loss(reason)) {
            losses_.add(source);
        }
        if (reason == Absence::silent || reason == Absence::no_answer) {
            report_impatience();
            if (silent_.insert(source).second) {
                context_.raise_alarm(alarm_for(source),
                                     fmt::format("source {} is silent, and events go on without it", source));
            }
        }
    }
}

void EventWriter::report_impatience() {
    if (!impatience_.empty() && !std::exchange(has_reported_impatience_, true)) {
        context_.report(Effect::irreproducible, impatience_);
    }
}

void EventWriter::finish() {
    losses_.report(context_, events_.value());
    if (cut_.value() > 0) {
        context_.report(Effect::none, fmt::format("{} of {} events are cut by a start, an end or a resync of a source",
                                                  cut_.value(), events_.value()));
    }
}

}  // namespace daqling
