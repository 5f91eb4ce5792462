#pragma once

#include <exception>
#include <functional>
#include <latch>
#include <mutex>
#include <stop_token>
#include <thread>
#include <vector>

#include "daqling_core/module/context.hpp"

namespace daqling {

/// Further threads of a module, as many as its plan has set. They are named after it, share out its `cpus`, and add to
/// its CPU time. While they run, every thread of the module uses context, counters and output only within a `Turn`, and
/// writes only where `has_room`. Make this the module's last member, so that the threads end before what they use.
class Workers {
public:
    /// One thread's whole work, which ends soon after a stop is requested.
    using Work = std::function<void(std::size_t index, const std::stop_token&)>;

    /// Excludes the module's other threads while it lives, and then publishes the output.
    class Turn {
    public:
        explicit Turn(Context& context);
        Turn(const Turn&) = delete;
        Turn& operator=(const Turn&) = delete;
        ~Turn();

    private:
        Context& context_;
    };

    explicit Workers(Context& context)
        : context_{context}, workers_(context.spec_.workers), placed_{context.spec_.workers} {}
    Workers(const Workers&) = delete;
    Workers& operator=(const Workers&) = delete;
    ~Workers() { join(); }

    [[nodiscard]] std::size_t size() const { return workers_.size(); }
    /// Returns when all have their names and cores.
    void start(const Work& work);
    /// For the module's own thread, outside a turn, a few times a second. It throws what a worker has thrown.
    void check();
    /// The same, once all have stopped.
    void finish();

private:
    struct Worker {
        std::jthread thread;
        std::optional<Duration> final_cpu_time;
    };

    void take_place(std::size_t index) const;
    void run(const Work& work, std::size_t index, const std::stop_token& stop) noexcept;
    void join();
    void add_up_cpu_time();

    Context& context_;
    std::vector<Worker> workers_;
    std::latch placed_;
    std::exception_ptr failure_;
};

}  // namespace daqling
