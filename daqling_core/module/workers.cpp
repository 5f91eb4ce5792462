#include "daqling_core/module/workers.hpp"

#include "daqling_core/platform/thread.hpp"

namespace daqling {

Workers::Turn::Turn(Context& context) : context_{context} {
    // A turn takes microseconds, and waking from a sleep longer.
    constexpr int tries = 256;
    for (int attempt = 0; attempt < tries; ++attempt) {
        if (context_.turns_.try_lock()) {
            return;
        }
        for (int i = 0; i < 4; ++i) {
            __builtin_ia32_pause();
        }
    }
    context_.turns_.lock();
}

Workers::Turn::~Turn() {
    context_.publish();
    context_.turns_.unlock();
}

void Workers::start(const Work& work) {
    for (std::size_t index = 0; index < size(); ++index) {
        workers_[index].thread = std::jthread{[=, this](const std::stop_token& stop) { run(work, index, stop); }};
    }
    placed_.wait();
    check();
}

void Workers::take_place(std::size_t index) const {
    const std::string number = fmt::format("/{}", index);
    name_this_thread(context_.name().substr(0, longest_thread_name - number.size()) + number);
    // With fewer cores than workers, each may use them all.
    if (const auto& cpus = context_.spec_.cpus; cpus.size() >= size()) {
        std::vector<std::uint32_t> share;
        for (std::size_t at = index; at < cpus.size(); at += size()) {
            share.push_back(cpus[at]);
        }
        pin_this_thread(share);
    }
}

void Workers::run(const Work& work, std::size_t index, const std::stop_token& stop) noexcept {
    std::exception_ptr failure;
    bool is_placed = false;
    try {
        take_place(index);
        is_placed = true;
        placed_.count_down();
        work(index, stop);
    } catch (...) {
        failure = std::current_exception();
    }
    // No turn, as that would publish: the module's own thread may be writing without one, if its workers never do.
    const std::scoped_lock lock{context_.turns_};
    failure_ = failure_ ? failure_ : std::exchange(failure, nullptr);
    workers_[index].final_cpu_time = cpu_time_of_this_thread();
    if (!is_placed) {
        placed_.count_down();
    }
}

void Workers::check() {
    const Turn turn{context_};
    add_up_cpu_time();
    if (failure_) {
        std::rethrow_exception(failure_);
    }
}

void Workers::finish() {
    join();
    check();
}

void Workers::join() {
    for (auto& worker : workers_) {
        worker.thread.request_stop();
    }
    for (auto& worker : workers_) {
        worker.thread = {};
    }
    add_up_cpu_time();
}

void Workers::add_up_cpu_time() {
    Duration total{};
    for (auto& [thread, final_cpu_time] : workers_) {
        if (final_cpu_time) {
            total += *final_cpu_time;
        } else if (thread.joinable()) {
            total += cpu_time_of(thread);
        }
    }
    context_.workers_cpu_time_ = total;
}

}  // namespace daqling
