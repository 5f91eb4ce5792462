#include "modules/recorder/on_command.hpp"

#include <algorithm>

namespace daqling {

void OnCommand::plan(DataSpan history, Planner& planner) {
    const InputSpec& first = planner.inputs().front();
    for (std::size_t index = 0; index < planner.inputs().size(); ++index) {
        const InputSpec& input = planner.inputs()[index];
        if (!input.cursor) {
            planner.refuse("mode", R"(records on command, and so cannot sample "{}")", input.from);
        }
        if (input.stream.clock_hz != first.stream.clock_hz) {
            planner.refuse("mode",
                           R"(records on command, but "{}" and "{}" have different clocks. Give each a recorder)",
                           first.from, input.from);
        }
        // The history may take three quarters of the ring, and the plan adds a quarter to what is asked for.
        const Ticks ticks = history.ticks(input.stream.clock_hz);
        planner.hold(index, saturating_add(ticks, ticks / 8),
                     fmt::format(R"(Shorten "history" of "{}")", planner.name()));
    }
    planner.match_by_time();
}

OnCommand::OnCommand(DataSpan history, FileSeries& files, std::deque<StreamChunker>& chunkers, Context& context)
    : context_{context},
      files_{files},
      clock_hz_{context.inputs().front().stream().clock_hz},
      history_{history.ticks(clock_hz_)},
      recordings_{context.counter("recordings")} {
    for (auto& input : context.inputs()) {
        inputs_.emplace_back(input, history_, schedule_, files, chunkers.at(inputs_.size()), context);
    }
}

std::optional<Ticks> OnCommand::now() const {
    std::optional<Ticks> latest;
    for (const auto& input : inputs_) {
        latest = std::max(latest, input.now());
    }
    return latest;
}

std::string OnCommand::record(const Request& request) {
    if (request.duration.ticks(clock_hz_) == 0 && (request.start || history_ == 0)) {
        throw Error{R"(has nothing to record in a "duration" of 0)"};
    }
    if (const auto time = now()) {
        return add(request, *time);
    }
    early_.push_back(request);
    return "No data have come yet. The command counts from the first.";
}

std::string OnCommand::add(const Request& request, Ticks time) {
    const Ticks duration = request.duration.ticks(clock_hz_);
    const Window wanted = request.start ? Window::around(request.start->ticks(clock_hz_), 0, duration)
                                        : Window::around(time, history_, duration);
    Ticks held_from = end_of_time;
    for (const auto& input : inputs_) {
        held_from = std::min(held_from, input.gone_until());
    }
    if (wanted.end <= held_from) {
        throw Error{"holds nothing before tick {} any more, and the data are at tick {}", held_from, time};
    }
    const auto window = schedule_.add({std::max(wanted.begin, held_from), wanted.end}, time);
    if (!window) {
        throw Error{"cannot go back behind its last recording. The data are at tick {}", time};
    }
    std::string answer = fmt::format("Records {:.6g} s, from tick {} to {}. The data are at tick {}.",
                                     seconds(window->end - window->begin), window->begin, window->end, time);
    if (window->begin > wanted.begin) {
        answer += fmt::format(" The {:.6g} s before that {}.", seconds(window->begin - wanted.begin),
                              window->begin > held_from ? "are left to the last recording" : "are no longer held");
    }
    return answer;
}

std::string OnCommand::stop() {
    const auto time = now();
    const bool was_waiting = !std::exchange(early_, {}).empty();
    if (time && schedule_.stop(*time)) {
        return fmt::format("Records nothing from tick {} on.", *time);
    }
    return was_waiting ? "Will not record." : "Was not recording.";
}

std::uint64_t OnCommand::take(std::uint64_t budget) {
    std::ranges::for_each(inputs_, &History::read);
    if (const auto time = early_.empty() ? std::nullopt : now()) {
        for (const auto& request : std::exchange(early_, {})) {
            try {
                context_.log().info("{}", add(request, *time));
            } catch (const Error& error) {
                context_.report(Effect::none, error.what());
            }
        }
    }
    std::uint64_t recorded = 0;
    std::size_t finished = schedule_.size();
    for (auto& input : inputs_) {
        recorded += input.sort_out(budget);
        finished = std::min(finished, input.finished());
    }
    if (finished == schedule_.begun()) {
        files_.retire();
    }
    recordings_.set(finished);
    return recorded;
}

bool OnCommand::ended() const { return std::ranges::all_of(inputs_, &History::ended); }

void OnCommand::finish() {
    const Ticks time = now().value_or(0);
    if (!early_.empty()) {
        context_.report(Effect::none, "was told to record, but no data came");
    } else if (schedule_.size() > 0 && schedule_.at(schedule_.size() - 1).end > time) {
        context_.report(Effect::none, fmt::format("the run ended {:.6g} s before its last recording would have",
                                                  seconds(schedule_.at(schedule_.size() - 1).end - time)));
    }
}

}  // namespace daqling
