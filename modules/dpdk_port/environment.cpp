#include "modules/dpdk_port/environment.hpp"

#include <fmt/format.h>
#include <rte_alarm.h>
#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_lcore.h>
#include <rte_log.h>
#include <rte_mempool.h>

#include <cstdio>
#include <deque>
#include <fstream>
#include <future>
#include <thread>

#include "daqling_core/platform/thread.hpp"

namespace daqling::dpdk {
namespace {

constexpr std::uint64_t mebibyte = 1U << 20U;

/// DPDK's last complaints. Its functions return only a number, and tell the cause to its log.
class Complaints {
public:
    static Complaints& instance() {
        static auto* const complaints = new Complaints;  // DPDK's own threads may write until the process is gone.
        return *complaints;
    }

    std::string take() {
        const std::scoped_lock lock{mutex_};
        return fmt::format("{}", fmt::join(std::exchange(lines_, {}), "; "));
    }

private:
    Complaints() {
        const auto write = [](void* self, const char* text, std::size_t size) {
            static_cast<Complaints*>(self)->add({text, size});
            return static_cast<ssize_t>(size);
        };
        ::rte_openlog_stream(::fopencookie(this, "w", {.write = write}));
    }

    void add(std::string_view text) {
        constexpr std::size_t most_lines = 3;
        const std::string line{text.substr(0, text.find_last_not_of(" .\n") + 1)};
        const std::scoped_lock lock{mutex_};
        // That DPDK's own way of sharing among processes is off is no fault.
        if (std::ranges::find(lines_, line) == lines_.end() && line.find("mp action") == std::string::npos) {
            (void)std::fprintf(stderr, "%s\n", line.c_str());
            lines_.push_back(line);
        }
        if (lines_.size() > most_lines) {
            lines_.pop_front();
        }
    }

    std::mutex mutex_;
    std::deque<std::string> lines_;
};

std::uint64_t free_huge_bytes() {
    std::uint64_t total = 0;
    for (const std::uint64_t kibibytes : {2048U, 1048576U}) {
        std::uint64_t pages = 0;
        std::ifstream{fmt::format("/sys/kernel/mm/hugepages/hugepages-{}kB/free_hugepages", kibibytes)} >> pages;
        total += pages * kibibytes * 1024;
    }
    return total;
}

std::vector<std::string> arguments_for(const DpdkSettings& settings) {
    // With nothing allowed, DPDK would take every card that it can. No card has this address.
    std::vector<std::string> arguments{
        "daqling", "--no-telemetry", "--log-level=*:warning", fmt::format("--lcores=0@{}", allowed_cpus().front()),
        "--allow=" + (settings.is_virtual() ? "ffff:ff:1f.7" : settings.device_with_arguments())};
    const std::uint64_t needed = settings.needed_bytes();
    if (settings.huge_pages.value_or(free_huge_bytes() >= needed)) {
        if (free_huge_bytes() < needed) {
            throw Error{R"(needs {} of huge pages, and {} are free. Set "huge_pages" to "auto", or see `daq doctor`)",
                        Size{needed}.text(), Size{free_huge_bytes()}.text()};
        }
        arguments.emplace_back("--in-memory");
    } else {
        arguments.insert(arguments.end(), {"--no-huge", "--no-shconf", "--iova-mode=va", "-m",
                                           std::to_string(settings.fixed_bytes() / mebibyte)});
    }
    arguments.insert(arguments.end(), settings.eal.begin(), settings.eal.end());
    return arguments;
}

class Enrolment {
public:
    Enrolment() { (void)::rte_thread_register(); }
    Enrolment(const Enrolment&) = delete;
    Enrolment& operator=(const Enrolment&) = delete;

    ~Enrolment() {
        ::rte_mempool_walk([](rte_mempool* pool, void* /*unused*/) { ::rte_mempool_cache_flush(nullptr, pool); },
                           nullptr);
        ::rte_thread_unregister();
    }
};

}  // namespace

std::unique_lock<std::recursive_mutex> lock_control() {
    static std::recursive_mutex mutex;
    return std::unique_lock{mutex};
}

void start(const DpdkSettings& settings) {
    static std::optional<std::string> failure;
    static std::vector<std::string> arguments;  // DPDK keeps pointers into them.
    const auto lock = lock_control();
    if (arguments.empty()) {
        arguments = arguments_for(settings);
        std::vector<char*> pointers;
        std::ranges::transform(arguments, std::back_inserter(pointers), [](auto& each) { return each.data(); });
        Complaints::instance();
        // It pins the thread that calls it, which therefore is none of ours.
        std::jthread{[&] {
            if (::rte_eal_init(static_cast<int>(pointers.size()), pointers.data()) < 0) {
                failure = explain(rte_errno);
            }
        }}.join();
    }
    if (failure) {
        throw Error{"DPDK did not start: {}", *failure};
    }
}

bool uses_huge_pages() { return ::rte_eal_has_hugepages() != 0; }

std::string explain(int result) {
    const std::string complaints = Complaints::instance().take();
    return complaints.empty() ? ::rte_strerror(std::abs(result)) : complaints;
}

void between_interrupts(const std::function<void()>& work) {
    std::packaged_task<void()> task{work};
    const auto done = task.get_future();
    const auto run = [](void* argument) {
        auto own = std::move(*static_cast<std::packaged_task<void()>*>(argument));
        own();
    };
    if (::rte_eal_alarm_set(1, run, &task) != 0) {
        task();
    }
    done.wait();
}

void enrol_this_thread() { thread_local const Enrolment enrolment; }

}  // namespace daqling::dpdk
