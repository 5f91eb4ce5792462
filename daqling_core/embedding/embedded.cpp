#include "daqling_core/embedding/embedded.hpp"

#include "daqling_core/module/hatch_modules.hpp"
#include "daqling_core/platform/blocked_signals.hpp"

namespace daqling {
namespace {

std::vector<std::string> names_of_type(const Plan& plan, const std::string& type) {
    std::vector<std::string> names;
    for (const auto& module : plan.modules) {
        if (module.spec.type == type) {
            names.push_back(module.spec.name);
        }
    }
    return names;
}

const ModuleSpec& spec_of(const Plan& plan, const std::string& name, const std::string& type) {
    for (const auto& module : plan.modules) {
        if (module.spec.name == name && module.spec.type == type) {
            return module.spec;
        }
    }
    throw ConfigError{fmt::format(R"(there is no module {} of the type "{}".{})", Value{name}.brief(), type,
                                  suggest(name, names_of_type(plan, type)))};
}

}  // namespace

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
    renew_outlets();
    watcher_ = std::jthread{[this](const std::stop_token& token) { watch(token); }};
}

std::shared_ptr<const Plan> Embedded::plan() const {
    const std::scoped_lock lock{mutex_};
    return plan_;
}

std::shared_ptr<Hatch> Embedded::inlet(const std::string& module) const {
    return hatches_->of(spec_of(*plan(), module, "inlet").name);
}

Outlet Embedded::outlet(const std::string& module) const {
    const bool has_events = std::ranges::any_of(spec_of(*plan(), module, "outlet").inputs,
                                                [](const InputSpec& input) { return is_framed(input.stream.content); });
    return {hatches_->of(module), module, has_events};
}

void Embedded::renew_outlets() {
    for (const auto& name : names_of_type(*plan(), "outlet")) {
        hatches_->renew(name);
    }
    are_outlets_used_ = false;
}

void Embedded::close_outlets() {
    for (const auto& name : names_of_type(*plan(), "outlet")) {
        hatches_->of(name)->close();
    }
}

void Embedded::await_end_of_series(const char* wish) {
    // The watcher may not have noted yet what the controller already says.
    const State state = controller_.state();
    const Duration patience = state == State::running || state == State::paused ? Duration{} : options_.patience;
    std::unique_lock lock{mutex_};
    if (!series_changed_.wait_for(lock, patience, [this] { return !is_in_series(); })) {
        throw Error{"cannot {}: a run is going or due. Stop that first", wish};
    }
}

void Embedded::start(const RunLimits& limits) {
    const std::scoped_lock command{command_mutex_};
    await_end_of_series("start");
    limits.check(*plan());
    if (are_outlets_used_) {
        renew_outlets();
    }
    are_outlets_used_ = true;
    try {
        const BlockedSignals blocked;
        controller_.start(limits);
    } catch (const std::exception&) {
        close_outlets();
        throw;
    }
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
        close_outlets();
        lock.lock();
        series_ended_ = series;
        fault_ = fault;
        series_changed_.notify_all();
    }
}

void Embedded::configure(const std::vector<std::string>& overrides) {
    const std::scoped_lock command{command_mutex_};
    await_end_of_series("configure");
    auto all = options_.overrides;
    all.insert(all.end(), overrides.begin(), overrides.end());
    const BlockedSignals blocked;
    auto changed = std::make_shared<const Plan>(make_plan_(options_.modules, all));
    controller_.reconfigure(*changed);
    options_.overrides = std::move(all);
    close_outlets();
    {
        const std::scoped_lock lock{mutex_};
        plan_ = std::move(changed);
    }
    renew_outlets();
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
    close_outlets();
    const BlockedSignals blocked;
    controller_.release();
}

void Embedded::refuse_deadlock() const {
    for (const auto& name : names_of_type(*plan(), "outlet")) {
        if (hatches_->of(name)->waits_for_this_thread(options_.patience)) {
            throw Error{R"(the outlet "{}" has been full for {:.3g} s, and holds the system up. Take its records, )"
                        "in between or on another thread",
                        name, to_seconds(options_.patience)};
        }
    }
}

}  // namespace daqling
