#include "daqling_core/node/module_host.hpp"

#include "daqling_core/module/packet_processor.hpp"
#include "daqling_core/platform/thread.hpp"

namespace daqling {
namespace {

/// How often a module looks whether its neighbours are alive, and so the longest that it sleeps.
constexpr Duration housekeeping_period = std::chrono::milliseconds{250};

/// Takes a module out of its step, and is no fault of it.
struct Leaving {};

/// A module that is done before its time would leave the run going on without it.
void check_end(const ModuleSpec& spec, Context& context) {
    if (context.stopping()) {
        return;
    }
    if (spec.is_source() && !spec.finite) {
        throw Error{"ended before the run was stopped. A source that ends by itself calls `set_finite` in its `plan`"};
    }
    for (const Input& input : context.inputs()) {
        if (!input.ended() && !input.is_sampling()) {
            throw Error{R"(ended early, while "{}" still had data for it)", input.name()};
        }
    }
}

}  // namespace

ModuleHost::Run::Run(const ModuleSpec& spec, std::shared_ptr<const RunInfo> run_info, Status& status)
    : info{std::move(run_info)},
      log{spec.name, info->folder / "logs" / (spec.name + ".log")},
      driver{spec, *info, status, log} {}

ModuleHost::ModuleHost(ModuleSpec spec, const ModuleType& type, std::shared_ptr<Status> status)
    : spec_{std::move(spec)}, type_{type}, status_{std::move(status)} {
    Diagnostics diagnostics;
    settings_ = type_.read_settings(spec_.settings, spec_.name, diagnostics);
    diagnostics.throw_if_any();
    if (type_.acquire) {
        resource_ = type_.acquire(settings_);
    }
}

ModuleHost::~ModuleHost() {
    give(stop);
    give(close);
    give(abort);
    if (thread_.joinable()) {
        thread_.join();
    }
}

void ModuleHost::connect(std::vector<Producer> producers, std::shared_ptr<Ring> ring,
                         std::vector<Doorbell*> consumers) {
    producers_ = std::move(producers);
    if (ring) {
        writer_ = std::make_unique<RingWriter>(std::move(ring), std::move(consumers));
    }
}

void ModuleHost::run_within(ModuleHost& source) {
    from_source_ = source.to_in_line_.emplace_back(std::make_shared<InLineLink>(source.spec_.workers));
    source_status_ = source.status_;
}

void ModuleHost::retune(ModuleSpec spec) {
    if (active()) {
        throw Error{"{} has not ended its last run", spec_.name};
    }
    if (thread_.joinable()) {
        thread_.join();
    }
    // A resource may refer to the settings that it was made from.
    if (!type_.acquire) {
        Diagnostics diagnostics;
        settings_ = type_.read_settings(spec.settings, spec.name, diagnostics);
        diagnostics.throw_if_any();
    }
    spec_ = std::move(spec);
}

void ModuleHost::prepare(std::shared_ptr<const RunInfo> run, const Restartable& restartable,
                         std::optional<Restart> restart) {
    if (active()) {
        throw Error{"{} has not ended its last run", spec_.name};
    }
    if (thread_.joinable()) {
        thread_.join();
    }
    orders_ = heard_ = 0;
    run_.reset();
    unfinished_run_.reset();
    restart_ = restart;
    is_restartable_ = restartable.contains(spec_.name);
    restartable_producers_.clear();
    for (const auto& input : spec_.inputs) {
        restartable_producers_.push_back(restartable.contains(input.writer()));
    }
    if (restart) {
        status_->resume(restart->number);
    } else {
        status_->reset();
        status_->add_folder(run->folder);  // By this, whoever finds the block knows which run it counts.
        shared().phase = Phase::ready;
    }
    cpu_time_before_ = Duration{shared().cpu_nanoseconds.load()};
    run_ = std::make_unique<Run>(spec_, std::move(run), *status_);
    run_->driver.lend(resource_);
    for (const auto& producer : producers_) {
        run_->driver.connect_input(producer.ring, producer.doorbell);
    }
    if (writer_) {
        run_->driver.connect_output(*writer_, [this](std::size_t bytes) {
            from_source_ ? wait_for_space_in_line(bytes) : wait_for_space(bytes);
        });
    }
    for (const auto& link : to_in_line_) {
        run_->driver.connect_in_line(*link);
    }
    if (restart) {
        run_->driver.resume();
    } else if (writer_) {
        writer_->begin_run(is_restartable_);
    }
}

void ModuleHost::start() {
    if (thread_.joinable() || !run_) {
        throw Error{"{} is not prepared for a run", spec_.name};
    }
    shared().phase = Phase::starting;
    thread_ = std::thread{&ModuleHost::work, this};
}

void ModuleHost::give(Order order) {
    orders_ |= order;
    if (order == stop && (orders_ & leave) == 0) {
        if (!thread_.joinable() && run_) {
            end_run(Phase::finished);
        }
        const std::scoped_lock lock{mail_mutex_};
        if (const auto run = std::exchange(unfinished_run_, std::nullopt)) {
            writer_->finish(*run);
        }
    }
    shared().doorbell.ring(Doorbell::command);
}

void ModuleHost::withdraw(Order order) {
    orders_ &= static_cast<std::uint8_t>(~order);
    shared().doorbell.ring(Doorbell::command);
}

std::future<std::string> ModuleHost::send(const std::string& name, const Value& arguments) {
    const Command& command = type_.command(name);
    Mail mail{[this, &command, values = command.read_arguments(arguments),
               text = name + " " + arguments.dump()](Module* module) {
        if (module == nullptr) {
            throw Error{"{} has ended its run", spec_.name};
        }
        const auto log = [&](std::string_view outcome) {
            const auto turn = run_->driver.take_turn();
            run_->log.write(Log::Level::info, fmt::format("command {}: {}", text, outcome));
        };
        try {
            std::string answer = command.run(*module, values);
            log(answer);
            return answer;
        } catch (const std::exception& error) {
            log(fmt::format("refused: {}", error.what()));
            throw Error{"{}: {}", spec_.name, error.what()};
        }
    }};
    auto answer = mail.get_future();
    {
        const std::scoped_lock lock{mail_mutex_};
        if (active()) {
            mail_.push_back(std::move(mail));
            has_mail_ = true;
        } else {
            mail(nullptr);
        }
    }
    shared().doorbell.ring(Doorbell::command);
    return answer;
}

std::deque<ModuleHost::Mail> ModuleHost::take_mail() {
    const std::scoped_lock lock{mail_mutex_};
    has_mail_ = false;
    return std::exchange(mail_, {});
}

void ModuleHost::carry_out_commands(Module& module) {
    if (has_mail_) {
        for (auto& mail : take_mail()) {
            mail(&module);
        }
    }
}

bool ModuleHost::active() const { return thread_.joinable() && is_active(shared().phase); }

void ModuleHost::work() noexcept {
    Context& context = run_->driver.context();
    Phase outcome = Phase::failed;
    try {
        name_this_thread(spec_.name);
        if (!spec_.cpus.empty()) {
            pin_this_thread(spec_.cpus);
        }
        context.log().info("{} run {}", restart_ ? "is restarted in" : "starts", run_->info->number);
        if (restart_ && !spec_.inputs.empty()) {
            run_->driver.mend_output();
        }
        auto module = type_.create(settings_, context);
        std::optional<InLineLink::Attachment> attachment;
        run_->driver.start_clock(restart_ ? restart_->elapsed : Duration{});
        if (from_source_) {
            attachment.emplace(*from_source_, static_cast<PacketProcessor&>(*module));
        }
        shared().has_run = true;
        shared().phase = Phase::running;
        loop(*module);
        attachment.reset();
        module.reset();
        context.log().info("finished");
        outcome = Phase::finished;
    } catch (const Leaving&) {
        context.log().info("leaves with its process");
    } catch (const std::exception& error) {
        note_failure(error.what());
    } catch (...) {
        note_failure("threw something that is not a std::exception");
    }
    run_->driver.end_step();
    note_cpu_time();
    end_run(outcome);
}

void ModuleHost::note_failure(std::string_view text) {
    if (is_restartable_) {
        // The note outlasts this life, and must not fail the next.
        status_->note(Effect::loss, fmt::format("{}{}", note_of_a_failed_life, text));
        run_->log.write(Log::Level::error, text);
    } else {
        run_->driver.context().report(Effect::failure, text);
    }
}

void ModuleHost::loop(Module& module) {
    auto& driver = run_->driver;
    while (true) {
        hear_orders();
        keep_house();
        driver.begin_step();
        carry_out_commands(module);
        const Progress progress = module.step(driver.context());
        const bool moved = driver.end_step();
        if (progress.state == Progress::State::done) {
            check_end(spec_, driver.context());
            return;
        }
        if (moved || progress.state == Progress::State::busy) {
            ++Counter{shared().steps};
        } else {
            wait_for_input(progress.wake_after);
        }
    }
}

void ModuleHost::hear_orders() {
    const std::uint8_t orders = orders_;
    if (orders == heard_) {
        return;
    }
    if ((orders & leave) != 0) {
        throw Leaving{};
    }
    auto& driver = run_->driver;
    driver.set_paused((orders & pause) != 0);
    if ((orders & (abort | (spec_.listens ? close : stop))) != 0) {
        driver.set_stopping();
    }
    if ((orders & abort) != 0) {
        driver.abandon_inputs();
    }
    if ((orders & ~heard_ & quit) != 0) {
        const auto turn = driver.take_turn();
        driver.context().report(Effect::failure, "its process was told to quit, or lost its controller");
    }
    heard_ = orders;
}

void ModuleHost::keep_house() {
    const auto now = Clock::now();
    if (now < next_housekeeping_) {
        return;
    }
    next_housekeeping_ = now + housekeeping_period;
    for (std::size_t input = 0; input < producers_.size(); ++input) {
        // Once the run is stopping, nothing is restarted any more.
        if (!restartable_producers_[input] || (heard_ & stop) != 0) {
            run_->driver.check_producer(input);
        }
    }
    if (writer_) {
        const auto turn = from_source_ ? run_->driver.take_turn() : std::unique_lock<std::mutex>{};
        writer_->detach_dead_readers();
    }
    note_cpu_time();
}

void ModuleHost::note_cpu_time() {
    const Duration time = cpu_time_before_ + cpu_time_of_this_thread() + run_->driver.workers_cpu_time();
    Counter{shared().cpu_nanoseconds}.set(static_cast<std::uint64_t>(time.count()));
}

void ModuleHost::wait_for_input(std::optional<Duration> wake_after) {
    if (wake_after && *wake_after <= Duration{}) {
        return;
    }
    const bool needs_others = !wake_after && !producers_.empty();
    shared().activity.store(needs_others ? Activity::waiting_for_input : Activity::working, std::memory_order_relaxed);
    if (spec_.cpus.empty() && !producers_.empty() && run_->doze.is_due()) {
        std::this_thread::sleep_for(std::min(Doze::length, wake_after.value_or(Doze::length)));
    } else {
        ++Counter{shared().naps};
        shared().doorbell.wait(Doorbell::data, std::min(housekeeping_period, wake_after.value_or(housekeeping_period)),
                               [this] { return orders_ != heard_ || has_mail_ || run_->driver.has_news(); });
    }
    shared().activity.store(Activity::working, std::memory_order_relaxed);
}

void ModuleHost::wait_for_space(std::size_t bytes) {
    run_->driver.update_counters();
    shared().activity.store(Activity::waiting_for_space, std::memory_order_relaxed);
    while (!writer_->has_room(bytes)) {
        hear_orders();
        if ((heard_ & abort) != 0) {
            throw Error{"was aborted while its ring was full"};
        }
        keep_house();
        ++Counter{shared().naps};
        shared().doorbell.wait(Doorbell::space, housekeeping_period,
                               [&] { return orders_ != heard_ || writer_->has_room(bytes); });
    }
    shared().activity.store(Activity::working, std::memory_order_relaxed);
    ++Counter{shared().steps};
}

void ModuleHost::wait_for_space_in_line(std::size_t bytes) {
    // This is within a turn, and may be on a thread of the source: so it cannot use the doorbell, or hear orders.
    const auto show = [this](Activity activity) {
        for (auto* each : {&shared(), &source_status_->shared()}) {
            each->activity.store(activity, std::memory_order_relaxed);
            ++each->naps;
        }
    };
    for (std::size_t naps = 1; !writer_->has_room(bytes); ++naps) {
        if ((orders_ & leave) != 0) {
            throw Leaving{};
        }
        if ((orders_ & abort) != 0) {
            throw Error{"was aborted while its ring was full"};
        }
        if (naps % 1000 == 0) {
            writer_->detach_dead_readers();
        }
        show(Activity::waiting_for_space);
        std::this_thread::sleep_for(std::chrono::microseconds{200});
    }
    show(Activity::working);
    ++shared().steps;
}

void ModuleHost::end_run(Phase phase) {
    const std::scoped_lock lock{mail_mutex_};
    if (writer_ && phase == Phase::failed && is_restartable_ && (orders_ & stop) == 0) {
        unfinished_run_ = run_->info->number;
    } else if (writer_) {
        writer_->finish(run_->info->number);
    }
    run_.reset();
    for (auto& mail : std::exchange(mail_, {})) {
        mail(nullptr);
    }
    shared().phase = phase;
}

}  // namespace daqling
