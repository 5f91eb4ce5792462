#include "daqling_core/module/crew.hpp"

namespace daqling {
namespace {

constexpr Duration longest_crew_nap = std::chrono::seconds{10};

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
    attempt(0);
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
            attempt(worker);
            if (--at_work_ == 0) {
                hands_.front().doorbell.ring(Doorbell::data);
            }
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
