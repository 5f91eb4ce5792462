#include "daqling_core/module/quiet_watch.hpp"

#include <fmt/format.h>

namespace daqling {
namespace {

/// Inputs that stop within this time of each other have stopped together.
constexpr Duration stopping_together = std::chrono::milliseconds{500};
/// Counted from when another is heard, so that the first to return from a common quiet silences nobody.
constexpr Duration time_to_follow = std::chrono::milliseconds{1500};

std::string alarm_about(const Input& input) { return "silent input " + input.name(); }

bool is_about_to_overflow(const Input& input) {
    return input.stream().live && input.unreleased_bytes() > input.ring_bytes() / 4 * 3;
}

/// The time of the latest decision from `position` on, whether or not it has been read.
Ticks latest_decision(const Input& decisions, Position position) {
    Ticks latest = 0;
    while (position < decisions.head()) {
        const Record& record = decisions.held_at(position);
        latest = std::max(latest, record.kind == Kind::decision ? record.timestamp : 0);
        position += record.bytes().size();
    }
    return latest;
}

}  // namespace

QuietWatch::QuietWatch(Context& context, const std::vector<Input*>& inputs)
    : context_{context}, judged_{inputs.size()} {
    for (const Input* input : inputs) {
        watched_.push_back({input, input->position()});
        any_fed_live_ = any_fed_live_ || input->is_fed_live();
    }
}

void QuietWatch::consult(const Input& decisions) { watched_.push_back({&decisions, decisions.position()}); }

std::vector<std::size_t> QuietWatch::update() {
    std::vector<std::size_t> fallen_silent;
    if (!any_fed_live_ || watched_.size() < 2) {
        return fallen_silent;
    }
    const Duration now = context_.elapsed();
    for (std::size_t index = 0; index < watched_.size(); ++index) {
        Watched& watched = watched_[index];
        // A trigger's watermark may run ahead of the data, so only its decisions show where they are.
        watched.reached = index < judged_ ? watched.input->stated_watermark()
                                          : std::max(watched.reached, latest_decision(*watched.input, watched.head));
        listen(watched, now);
    }
    for (std::size_t index = 0; index < judged_ && !context_.paused(); ++index) {
        if (!watched_[index].silent && is_overdue(watched_[index], now)) {
            declare_silent(watched_[index]);
            fallen_silent.push_back(index);
        }
    }
    return fallen_silent;
}

void QuietWatch::listen(Watched& watched, Duration now) {
    const Input& input = *watched.input;
    const bool has_written = std::exchange(watched.head, input.head()) != input.head();
    if (has_written || input.is_held_back()) {
        watched.heard_at = now;
        watched.suspected_at.reset();
    }
    if (watched.head - watched.mark >= input.ring_bytes() / 8) {
        watched.mark = watched.head;
        watched.marked_before = std::exchange(watched.marked_at, now);
    }
    if (has_written && std::exchange(watched.silent, false)) {
        context_.clear_alarm(alarm_about(input));
    }
}

bool QuietWatch::is_overdue(Watched& watched, Duration now) {
    const Input& input = *watched.input;
    if (!input.is_fed_live() || !input.is_drained() || input.ended() || watched.heard_at == now) {
        return false;
    }
    for (const Watched& other : watched_) {
        if (other.reached <= watched.reached || other.heard_at <= watched.heard_at) {
            continue;
        }
        // A ring that is always nearly full says nothing against an input that has just been heard.
        if (other.marked_before >= watched.heard_at && is_about_to_overflow(*other.input) &&
            context_.must_spare(*other.input)) {
            return true;
        }
        if (!watched.suspected_at && other.heard_at - watched.heard_at >= stopping_together) {
            watched.suspected_at = now;
        }
    }
    if (input.is_delayed()) {
        watched.suspected_at.reset();
    }
    return watched.suspected_at && now - *watched.suspected_at >= time_to_follow;
}

void QuietWatch::declare_silent(Watched& watched) {
    constexpr std::size_t most_named = 4;
    const Input& input = *watched.input;
    const auto sources = input.sources();
    std::string who = fmt::format(R"("{}")", input.name());
    if (!sources.empty() && sources.size() <= most_named) {
        who += fmt::format(" (source{} {})", sources.size() == 1 ? "" : "s", fmt::join(sources, ", "));
    }
    watched.silent = true;
    context_.raise_alarm(alarm_about(input), who + " is silent while other inputs go on");
    if (!std::exchange(watched.was_silent, true)) {
        context_.report(Effect::irreproducible, fmt::format("went on without {}, which was silent", who));
    }
}

}  // namespace daqling
