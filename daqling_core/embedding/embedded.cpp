#include "daqling_core/embedding/embedded.hpp"

#include "daqling_core/module/hatch_modules.hpp"
#include "daqling_core/platform/blocked_signals.hpp"

namespace daqling {

Embedded::Embedded(MakePlan make_plan, SystemOptions options)
    : make_plan_{std::move(make_plan)},
      options_{std::move(options)},
      plan_{[this] {
          add_hatch_modules(options_.modules, hatches_);
          return std::make_shared<const Plan>(make_plan_(options_.modules, options_.overrides));
      }()},
      controller_{*plan_, {options_.output, Launch::threads, options_.patience, options_.shared_memory}} {
    controller_.use_launcher({[] {}, [] {}});  // With one, a system that has a stuck node gets new ones.
    controller_.configure();
    watcher_ = std::jthread{[this](const std::stop_token& token) { watch(token); }};
}

std::shared_ptr<const Plan> Embedded::plan() const {
    const std::scoped_lock lock{mutex_};
    return plan_;
}

std::shared_ptr<Hatch> Embedded::hatch(const std::string& module, const std::string& type) const {
    std::vector<std::string> names;
    for (const auto now = plan(); const auto& each : now->modules) {
        if (each.spec.type == type) {
            names.push_back(each.spec.name);
        }
    }
    if (std::ranges::find(names, module) == names.end()) {
        throw ConfigError{fmt::format(R"(there is no module {} of the type "{}".{})", Value{module}.brief(), type,
                                      suggest(module, names))};
    }
    return hatches_->of(module);
}

void Embedded::start(const RunLimits& limits) {
    const std::scoped_lock command{command_mutex_};
    const BlockedSignals blocked;
    controller_.start(limits);
    const std::scoped_lock lock{mutex_};
    ++series_started_;
    fault_ = nullptr;
    series_changed_.notify_all();
}

void Embedded::watch(const std::stop_token& token) noexcept {
    std::unique_lock lock{mutex_};
    while (series_changed_.wait(lock, token, [this] { return is_in_series(); })) {
        const std::uint64_t series = series_started_;
        lock.unlock();
        std::exception_ptr fault;
        try {
            while (!controller_.wait(options_.patience) || controller_.start_next()) {
            }
        } catch (const std::exception&) {
            fault = std::current_exception();
        }
        lock.lock();
        series_ended_ = series;
        fault_ = fault;
        series_changed_.notify_all();
    }
}

void Embedded::configure(const std::vector<std::string>& overrides) {
    const std::scoped_lock command{command_mutex_};
    auto all = options_.overrides;
    all.insert(all.end(), overrides.begin(), overrides.end());
    const BlockedSignals blocked;
    auto plan = std::make_shared<const Plan>(make_plan_(options_.modules, all));
    controller_.reconfigure(*plan);
    options_.overrides = std::move(all);
    const std::scoped_lock lock{mutex_};
    plan_ = std::move(plan);
}

bool Embedded::wait_for(Duration timeout) {
    return await(timeout, [this](Duration slice) {
        std::unique_lock lock{mutex_};
        const bool is_over = series_changed_.wait_for(lock, slice, [this] { return !is_in_series(); });
        if (fault_) {
            std::rethrow_exception(std::exchange(fault_, nullptr));
        }
        return is_over;
    });
}

void Embedded::stop() {
    const std::scoped_lock command{command_mutex_};
    const BlockedSignals blocked;
    controller_.stop();
    std::unique_lock lock{mutex_};
    series_changed_.wait(lock, [this] { return !is_in_series(); });
}

void Embedded::release() {
    stop();
    watcher_ = {};
    const BlockedSignals blocked;
    controller_.release();
}

void Embedded::refuse_deadlock() const {
    for (const auto now = plan(); const auto& module : now->modules) {
        if (module.spec.type == "outlet" && hatches_->of(module.spec.name)->waits_for_this_thread(options_.patience)) {
            throw Error{R"(the outlet "{}" has been full for {:.3g} s, and holds the system up. Take its records, )"
                        "in between or on another thread",
                        module.spec.name, to_seconds(options_.patience)};
        }
    }
}

}  // namespace daqling
