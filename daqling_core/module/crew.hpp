#pragma once

#include <atomic>
#include <deque>
#include <functional>

#include "daqling_core/module/workers.hpp"

namespace daqling {

/// Does a job on all of a module's workers at once, of which the module's own thread is the first.
class Crew {
public:
    using Job = std::function<void(std::size_t worker)>;

    Crew(Context& context, Job job);

    /// Returns when all have done the job once. Throws what any has thrown.
    void work();
    /// Brings the module's CPU time up to date.
    void account() { workers_.check(); }

private:
    struct Hand {
        Doorbell doorbell;
        std::exception_ptr failure;
    };

    void serve(std::size_t worker, const std::stop_token& stop);
    void attempt(std::size_t worker) noexcept;

    Job job_;
    std::deque<Hand> hands_;
    std::atomic<std::uint64_t> round_ = 0;
    std::atomic<std::size_t> at_work_ = 0;
    Workers workers_;
};

}  // namespace daqling
