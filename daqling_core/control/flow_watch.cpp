#include "daqling_core/control/flow_watch.hpp"

#include <algorithm>
#include <set>

namespace daqling {
namespace {

/// A module that is alive looks up four times a second.
constexpr Duration silence_of_a_stuck_module = std::chrono::milliseconds{1500};
constexpr Duration longest_fair_lag = std::chrono::seconds{1};
/// Buffers and recorders give up what they hold on purpose at 7/8.
constexpr double fill_without_purpose = 0.95;
constexpr double largest_fair_backlog = 0.5;
constexpr double memory_seconds = 1;

}  // namespace

void FlowWatch::observe(std::span<const ModuleSnapshot> modules, std::vector<LinkLoad> links, Clock::time_point now) {
    links_ = std::move(links);
    if (watched_.empty()) {
        learn_graph(modules.size());
        observed_at_ = now;
    }
    const Duration passed = time_watched(std::exchange(observed_at_, now), now);
    for (std::size_t index = 0; index < modules.size(); ++index) {
        take_pulse(watched_[index], modules[index], passed);
    }
    const auto suspects = find_suspects(now);
    const double weight = std::min(0.3, to_seconds(passed) / memory_seconds);
    for (std::size_t index = 0; index < watched_.size(); ++index) {
        double& suspicion = watched_[index].suspicion;
        suspicion = watched_[index].is_active ? suspicion + weight * ((suspects[index] ? 1 : 0) - suspicion) : 0;
    }
    choose();
}

void FlowWatch::learn_graph(std::size_t modules) {
    watched_.resize(modules);
    unread_.resize(links_.size());
    for (std::size_t index = 0; index < links_.size(); ++index) {
        const LinkLoad& link = links_[index];
        if (!link.sampling) {
            watched_[link.to].inputs.push_back(index);
            watched_[link.from].outputs.push_back(index);
        }
        watched_[link.to].only_samples = watched_[link.to].inputs.empty();
    }
}

void FlowWatch::take_pulse(Watched& watched, const ModuleSnapshot& module, Duration passed) {
    watched.is_active = module.phase == Phase::running;
    watched.activity = module.activity;
    const std::uint64_t pulse = module.steps + module.naps + static_cast<std::uint64_t>(module.cpu_time.count());
    const bool is_still = std::exchange(watched.pulse, pulse) == pulse && watched.is_active && !watched.only_samples;
    watched.stuck_for = is_still ? watched.stuck_for + passed : Duration{};
    const std::uint64_t dropped = module.count("dropped");
    const std::uint64_t missed = module.count("kernel_dropped") + module.count("card_dropped");
    watched.drops = std::exchange(watched.dropped, dropped) < dropped;
    watched.misses = std::exchange(watched.missed, missed) < missed;
}

bool FlowWatch::is_stuck(std::size_t module) const { return stuck_for(module) >= silence_of_a_stuck_module; }

bool FlowWatch::is_lagging(std::size_t link, Clock::time_point now) {
    constexpr std::size_t most_remembered = 64;
    const LinkLoad& load = links_[link];
    auto& unread = unread_[link];
    if (unread.size() < most_remembered) {
        unread.push_back({now, load.written});
    }
    while (!unread.empty() && unread.front().records <= load.read + load.skipped) {
        unread.pop_front();
    }
    // A decision rightly waits for as long as its window lies ahead.
    return !load.of_decisions && !unread.empty() && now - unread.front().time >= longest_fair_lag;
}

bool FlowWatch::is_pressed(const LinkLoad& link) const {
    const Watched& producer = watched_[link.from];
    if (link.fill >= fill_without_purpose || link.backlog >= largest_fair_backlog) {
        return true;
    }
    const bool wants_room = producer.drops || (producer.is_active && producer.activity == Activity::waiting_for_space);
    return wants_room && link.fill > 0 &&
           std::ranges::all_of(producer.outputs, [&](std::size_t other) { return links_[other].fill <= link.fill; });
}

const LinkLoad* FlowWatch::pressed_output(std::size_t module) const {
    const LinkLoad* fullest = nullptr;
    for (const auto index : watched_.at(module).outputs) {
        const LinkLoad& link = links_[index];
        // Of readers that hold the same, the one that has not even read it.
        if (is_pressed(link) &&
            (fullest == nullptr || std::tie(link.fill, link.backlog) > std::tie(fullest->fill, fullest->backlog))) {
            fullest = &link;
        }
    }
    return fullest;
}

bool FlowWatch::has_work(std::size_t module) const {
    return std::ranges::any_of(watched_[module].inputs, [&](std::size_t link) { return !links_[link].is_drained(); });
}

std::vector<std::size_t> FlowWatch::awaited_by(std::size_t module) const {
    std::vector<std::size_t> found{module};
    std::set<std::size_t> seen{module};
    for (std::size_t next = 0; next < found.size(); ++next) {
        for (const auto index : watched_[found[next]].inputs) {
            if (links_[index].is_drained() && seen.insert(links_[index].from).second) {
                found.push_back(links_[index].from);
            }
        }
    }
    return found;
}

std::vector<bool> FlowWatch::find_suspects(Clock::time_point now) {
    const auto works = [&](std::size_t module) {
        return watched_[module].is_active && watched_[module].activity == Activity::working;
    };
    std::vector<bool> suspects(watched_.size());
    for (std::size_t index = 0; index < links_.size(); ++index) {
        const LinkLoad& link = links_[index];
        if (link.sampling || !(is_lagging(index, now) || is_pressed(link))) {
            continue;
        }
        // One that waits for space has a pressed link of its own.
        if (works(link.to)) {
            suspects[link.to] = true;
        } else if (watched_[link.to].activity == Activity::waiting_for_input) {
            for (const auto module : awaited_by(link.to)) {
                suspects[module] = suspects[module] || (works(module) && has_work(module));
            }
        }
    }
    // A module that waits with a timeout seems to work. Producers come before their consumers.
    for (std::size_t module = 0; module < watched_.size(); ++module) {
        if (suspects[module] && watched_[module].inputs.size() > 1) {
            suspects[module] = std::ranges::none_of(
                awaited_by(module), [&](std::size_t other) { return other != module && suspects[other]; });
        }
    }
    for (std::size_t module = 0; module < watched_.size(); ++module) {
        suspects[module] = suspects[module] || (watched_[module].misses && !watched_[module].drops);
    }
    return suspects;
}

void FlowWatch::choose() {
    // Several are stuck if they share a process. The first that has work is then the nearest to the cause.
    std::optional<std::size_t> stuck;
    for (std::size_t module = 0; module < watched_.size(); ++module) {
        if (is_stuck(module) && (!stuck || (!has_work(*stuck) && has_work(module)))) {
            stuck = module;
        }
    }
    const auto likeliest = std::ranges::max_element(watched_, {}, &Watched::suspicion);
    const double incumbent = bottleneck_ ? watched_[*bottleneck_].suspicion : 0;
    if (stuck) {
        bottleneck_ = stuck;
    } else if (likeliest->suspicion >= std::max(0.6, incumbent + 0.2)) {
        bottleneck_ = static_cast<std::size_t>(likeliest - watched_.begin());
    } else if (incumbent < 0.3) {
        bottleneck_.reset();
    }
}

}  // namespace daqling
