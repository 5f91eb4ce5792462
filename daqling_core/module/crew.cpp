#include "daqling_core/module/crew.hpp"

namespace daqling {
namespace {

constexpr Duration longest_crew_nap = std::chrono::seconds{10};

/// A worker that falls asleep wakes late, and so sends the others to sleep. It first stays up for half as long as it
/// has just worked, which costs next to nothing while there is little to do.
template <typename Ready>
void stay_up(Clock::time_point work_began, Ready ready) {
    const auto now = Clock::now();
    const auto until = now + std::min<Duration>((now - work_began) / 2, std::chrono::microseconds{500});
    while (!ready() && Clock::now() < until) {
        std::this_thread::yield();
    }
}

}  // namespace

Crew::Crew(Context& context, Job job) : job_{std::move(job)}, workers_{context} {
    hands_.resize(workers_.size());
    workers_.start([this](std::size_t worker, const std::stop_token& stop) {
        if (worker > 0) {
            serve(worker, stop);
        }
    });
}

void Crew::work() {
    at_work_ = hands_.size() - 1;
    ++round_;
    for (std::size_t worker = 1; worker < hands_.size(); ++worker) {
        hands_[worker].doorbell.ring(Doorbell::data);
    }
    const auto began = Clock::now();
    attempt(0);
    stay_up(began, [this] { return at_work_ == 0; });
    while (at_work_ > 0) {
        hands_.front().doorbell.wait(Doorbell::data, longest_crew_nap, [this] { return at_work_ == 0; });
    }
    for (auto& hand : hands_) {
        if (hand.failure) {
            std::rethrow_exception(hand.failure);
        }
    }
}

void Crew::serve(std::size_t worker, const std::stop_token& stop) {
    Doorbell& doorbell = hands_[worker].doorbell;
    std::atomic<bool> is_dismissed = false;
    const std::stop_callback dismiss{stop, [&] {
                                         is_dismissed = true;
                                         doorbell.ring(Doorbell::command);
                                     }};
    for (std::uint64_t done = 0; !is_dismissed;) {
        doorbell.wait(Doorbell::data, longest_crew_nap, [&] { return round_ > done || is_dismissed; });
        if (round_ > done) {
            ++done;
            const auto began = Clock::now();
            attempt(worker);
            if (--at_work_ == 0) {
                hands_.front().doorbell.ring(Doorbell::data);
            }
            stay_up(began, [&] { return round_ > done; });
        }
    }
}

void Crew::attempt(std::size_t worker) noexcept {
    try {
        job_(worker);
    } catch (...) {
        hands_[worker].failure = std::current_exception();
    }
}

}  // namespace daqling
