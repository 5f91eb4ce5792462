#include "daqling_core/control/controller.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "daqling_core/control/abandoned_run.hpp"
#include "daqling_core/control/run_folder.hpp"
#include "daqling_core/node/node.hpp"
#include "daqling_core/node/program.hpp"
#include "daqling_core/topology/placement.hpp"

namespace daqling {
namespace {

using std::chrono::milliseconds;

/// For the deadline of configure: far below what any machine does.
constexpr double ring_bytes_made_per_second = 100e6;
constexpr Duration time_between_looks = milliseconds{200};
/// What a run takes in this time, it has beyond a limit of events or bytes.
constexpr Duration time_between_counts = milliseconds{10};

}  // namespace

Controller::Controller(Plan plan, ControllerOptions options)
    : plan_{std::move(plan)}, options_{std::move(options)}, workspace_{create_workspace(options_.shared_memory)} {
    options_.output = std::filesystem::absolute(options_.output);
    await_nodes();
    post_status();
}

void Controller::throw_if_any(const std::vector<std::string>& faults) {
    if (!faults.empty()) {
        throw Error{"{}", fmt::join(faults, "\n")};
    }
}

void Controller::await_nodes() {
    links_.reset();
    post_.reset();
    {
        const std::scoped_lock board{board_mutex_};
        fleet_.reset();
    }
    if (has_agents()) {
        return;
    }
    for (const auto& host : plan_.hosts) {
        if (!host.ssh.empty()) {
            throw ConfigError{fmt::format(
                R"(host "{}" has "ssh", but an embedded system runs all its modules itself. Use `daq up`)", host.name)};
        }
    }
    if (!plan_.hosts.empty()) {
        place_modules(plan_);
    }
    require_shared_memory(plan_, options_.shared_memory);
    post_ = std::make_unique<LocalPost>(workspace_, plan_.processes.size(), options_.launch == Launch::threads);
    links_ = std::make_unique<NodeLinks>(plan_.processes, *post_);
    if (options_.launch == Launch::threads) {
        start_embedded_nodes();
    }
}

void Controller::attach_hosts(const std::map<std::string, HostContact>& contacts) {
    const std::scoped_lock lock{mutex_};
    require(State::booted, "attach hosts");
    std::vector<HostContact> in_order;
    for (const auto& host : plan_.hosts) {
        if (!contacts.contains(host.name)) {
            throw Error{R"(the launcher has started no agent for host "{}")", host.name};
        }
        in_order.push_back(contacts.at(host.name));
    }
    auto fleet = std::make_shared<Fleet>(plan_, keys_, std::move(in_order), options_.patience);
    links_ = std::make_unique<NodeLinks>(plan_.processes, *fleet);
    {
        const std::scoped_lock board{board_mutex_};
        fleet_ = std::move(fleet);
    }
    fleet_->greet();
    fleet_->place(plan_);
    fleet_->brief(plan_);
}

std::shared_ptr<Fleet> Controller::fleet() const {
    const std::scoped_lock board{board_mutex_};
    return fleet_;
}

NodeLinks& Controller::links() const {
    if (!links_) {
        throw Error{"the system's hosts have not been launched"};
    }
    return *links_;
}

void Controller::start_embedded_nodes() {
    for (std::uint32_t process = 0; process < plan_.processes.size(); ++process) {
        embedded_nodes_.emplace_back(
            [this, process, name = plan_.processes[process], registry = plan_.registry](const std::stop_token& token) {
                try {
                    for (bool again = true; again;) {
                        auto node = std::make_unique<Node>(workspace_.folder(), process, *registry);
                        if (!node->serve(post_->context(), post_->endpoint(), [&] { return token.stop_requested(); })) {
                            // No thread can be killed. The node is left to wait for its module, if need be for ever.
                            std::thread{[node = std::move(node), registry]() mutable { node.reset(); }}.detach();
                            return;
                        }
                        again = node->makes_way() && !token.stop_requested();
                    }
                } catch (const std::exception& error) {
                    // The controller sees the node gone, as it would a process. This is its last word, as on stderr.
                    fmt::print(stderr, "daqling: node {}: {}\n", name, error.what());
                }
            });
    }
}

Controller::~Controller() {
    try {
        shutdown();
    } catch (const std::exception& error) {
        (void)std::fprintf(stderr, "daqling: %s\n", error.what());
    }
}

Controller::Busy::Busy(Controller& controller, const char* doing) : controller_{controller} {
    // In this order, whoever is reading status blocks under the board's mutex has finished or will see it.
    controller_.busy_ = doing;
    controller_.post_status();
}

Plan Controller::plan() const {
    const std::scoped_lock lock{mutex_};
    return plan_;
}

std::vector<std::string> Controller::node_command(std::size_t process) const {
    const std::scoped_lock lock{mutex_};
    if (!post_) {
        throw Error{"on several hosts, each agent starts its own processes"};
    }
    return daqling::node_command(plan_, process, workspace_.folder(), post_->endpoint());
}

std::vector<std::string> Controller::await_processes(Duration timeout) {
    const std::scoped_lock lock{mutex_};
    return links().await_hellos(timeout);
}

void Controller::configure() {
    const std::scoped_lock lock{mutex_};
    require(State::booted, "configure");
    post_status();
    state_ = State::error;
    if (const auto silent = links().await_hellos(options_.patience); !silent.empty()) {
        throw Error{"no word in {:.3g} s from process {}", to_seconds(options_.patience), fmt::join(silent, ", ")};
    }
    double ring_bytes = 0;
    for (const auto& module : plan_.modules) {
        ring_bytes += static_cast<double>(module.spec.ring_bytes);
    }
    const Duration timeout = options_.patience + from_seconds(ring_bytes / ring_bytes_made_per_second);
    allocate_and_connect(timeout);
    watch_modules();
    state_ = State::ready;
    post_status();
}

void Controller::allocate_and_connect(Duration timeout) {
    auto requests = specs_by_process(plan_);
    for (const auto& module : plan_.modules) {
        if (module.spec.is_link_end()) {
            const std::string& given = fleet_ ? fleet_->address_of(module.host) : plan_.hosts[module.host].address;
            const LinkTerms terms{keys_, given.empty() ? "127.0.0.1" : given, plan_.ports, options_.patience};
            requests[module.process].set("link_terms", terms.write());
        }
    }
    Value::List answers;
    throw_if_any(links().ask("allocate", std::move(requests), timeout, &answers));

    std::map<std::string, Value> listeners;
    for (const auto& answer : answers) {
        for (const auto& [name, endpoint] : answer.as_object()) {
            listeners.emplace(name, endpoint);
        }
    }
    std::map<std::size_t, Value> connections;
    for (std::size_t process = 0; process < plan_.processes.size(); ++process) {
        connections.emplace(process, Value::object({{"endpoints", Value::object()}}));
    }
    for (const auto& [producer, sender, receiver, queue] : plan_.crossings) {
        for (const auto& [end, far_end] : {std::pair{sender, receiver}, {receiver, sender}}) {
            if (const auto found = listeners.find(plan_.modules[far_end].spec.name); found != listeners.end()) {
                connections[plan_.modules[end].process].find("endpoints")->add(found->first, found->second);
            }
        }
    }
    throw_if_any(links().ask("connect", std::move(connections), timeout));
}

void Controller::watch_modules() {
    std::shared_ptr<Gauges> gauges = fleet_;
    if (fleet_) {
        fleet_->watch();
    } else {
        gauges = std::make_shared<LocalGauges>(plan_, workspace_);
    }
    const std::scoped_lock board{board_mutex_};
    monitor_ = std::make_unique<Monitor>(plan_, std::move(gauges));
}

std::map<std::size_t, Value> Controller::specs_by_process(const Plan& plan) {
    std::map<std::size_t, Value> requests;
    for (const auto& module : plan.modules) {
        Value& request =
            requests.try_emplace(module.process, Value::object({{"modules", Value::list()}})).first->second;
        request.find("modules")->push(module.spec.write());
    }
    return requests;
}

void Controller::start(const RunLimits& limits) {
    const std::scoped_lock change{change_mutex_};
    {
        const std::scoped_lock lock{mutex_};
        if (state_ != State::error || !launcher_.start) {
            require(State::ready, "start");
        }
        if (runs_left_ != 0U) {
            throw Error{"cannot start: the next run of a series is due. Stop that first"};
        }
        limits.check(plan_);
        limits_ = limits;
        runs_left_ = limits.runs;
    }
    start_run();
}

bool Controller::start_next() {
    const std::scoped_lock change{change_mutex_};
    {
        const std::scoped_lock lock{mutex_};
        if (run_ || runs_left_ == 0U) {
            return false;
        }
    }
    start_run();
    return true;
}

void Controller::start_run() {
    try {
        repair();
        const std::scoped_lock lock{mutex_};
        require(State::ready, "start");
        const Busy busy{*this, busy_starting};
        // Rings tell runs apart by number, so it must rise even if the output folder was emptied.
        const std::uint64_t above = std::max(last_run_.number, fleet_ ? fleet_->check_output(options_.output) : 0);
        last_run_ = create_run_folder(options_.output, plan_.topology, above);
        if (fleet_) {
            fleet_->open_run(last_run_);
        }
        if (runs_left_ && *runs_left_ > 0) {
            --*runs_left_;
        }
        stopwatch_ = {};
        run_ = std::make_unique<RunControl>(plan_, links(), *monitor_, fleet_.get(), alarm_actions_, last_run_,
                                            workspace_.folder(), options_.patience);
        state_ = State::running;
        if (run_->start()) {
            stopwatch_.go(Clock::now());
            post_status();
            return;
        }
    } catch (const std::exception& error) {
        if (const std::scoped_lock lock{mutex_}; run_) {
            run_->fail({error.what()});
        }
        stop();
        throw;
    }
    stop();
    throw_if_any(SettingType<std::vector<std::string>>::read(report().at("problems")));
}

void Controller::pause() { switch_state("pause", State::running, State::paused); }

void Controller::resume() { switch_state("resume", State::paused, State::running); }

std::vector<std::string> Controller::command_running_nodes(const std::string& command, const Value& arguments) {
    std::map<std::size_t, Value> awaited;
    std::set<std::size_t> told;
    std::set<std::size_t> may_die;
    for (const auto& module : plan_.modules) {
        const std::size_t process = module.process;
        if (module.on_failure != OnFailure::stop && (links().has_died(process) || run_->is_restarting(process))) {
            continue;
        }
        // A host that the run can do without may be away. It hears of this when it is back.
        if (fleet_ && module.on_failure == OnFailure::go_on) {
            if (told.insert(process).second) {
                links().tell(process, command, arguments);
            }
        } else {
            awaited.emplace(process, arguments);
        }
        if (module.on_failure != OnFailure::stop) {
            may_die.insert(process);
        }
    }
    return links().ask(command, std::move(awaited), options_.patience, nullptr, may_die);
}

void Controller::switch_state(const std::string& command, State from, State to) {
    const std::scoped_lock lock{mutex_};
    require(from, command);
    if (to == State::paused && run_->stopping()) {
        throw Error{"cannot pause: run {} is ending", last_run_.number};
    }
    const Busy busy{*this, to == State::paused ? "pausing" : "resuming"};
    std::vector<std::string> faults;
    if (to == State::running) {
        // Consumers first: a trigger that is still paused would pass over what a source has kept back.
        faults = command_running_nodes(command, Value::object({{"only_consumers", true}}));
    }
    if (faults.empty()) {
        faults = command_running_nodes(command, Value::object());
    }
    state_ = to;
    run_->set_paused(to == State::paused);
    if (to == State::paused) {
        stopwatch_.hold(Clock::now());
    } else if (!run_->stopping()) {
        stopwatch_.go(Clock::now());
    }
    post_status();
    if (!faults.empty()) {
        run_->fail(faults);
    }
    throw_if_any(faults);
}

void Controller::request_stop(const std::string& reason) {
    const std::scoped_lock lock{mutex_};
    runs_left_ = 0;
    if (run_) {
        run_->request_stop(EndedBy::request, reason);
    }
}

void Controller::watch_limits() {
    const auto now = Clock::now();
    if (run_->stopping()) {
        stopwatch_.hold(now);
        next_look_ = milliseconds{2};
        return;
    }
    const bool counts = limits_.events || limits_.bytes;
    const auto modules = counts ? monitor_->snapshots() : std::vector<ModuleSnapshot>{};
    const auto progress = RunProgress::measure(plan_, modules, stopwatch_.elapsed(now));
    next_look_ = counts || run_->is_restarting_any() ? time_between_counts : time_between_looks;
    if (state_ == State::paused && runs_left_ != 0U) {
        return;  // The next run of the series would undo the pause.
    }
    if (const auto reason = limits_.reached_by(progress)) {
        run_->request_stop(EndedBy::limit, *reason);
        next_look_ = {};
    } else if (limits_.duration && state_ == State::running) {
        next_look_ = std::min(next_look_, *limits_.duration - progress.duration);
    }
}

bool Controller::supervise() {
    const std::scoped_lock lock{mutex_};
    if (run_ && run_->supervise()) {
        stopwatch_.hold(Clock::now());
        Value report = run_->conclude();
        progress_ = RunProgress::measure(plan_, monitor_->snapshots(), stopwatch_.elapsed(Clock::now()));
        if (report.at("status").is("failed")) {
            runs_left_ = 0;
        }
        {
            const std::scoped_lock board{board_mutex_};
            report_ = std::move(report);
        }
        last_run_.sign_of_life = {};
        state_ = run_->left_damage() ? State::error : State::ready;
        run_.reset();
        post_status();
    } else if (run_) {
        watch_limits();
    }
    return run_ == nullptr;
}

bool Controller::wait(Duration timeout) {
    const auto deadline = Clock::now() + timeout;
    while (!supervise()) {
        const auto left = deadline - Clock::now();
        if (left <= Duration{}) {
            return false;
        }
        std::unique_lock lock{mutex_};
        const Duration nap = next_look_;
        lock.unlock();
        std::this_thread::sleep_for(std::min<Duration>(left, nap));
    }
    return true;
}

void Controller::stop() {
    request_stop();
    while (!wait(options_.patience)) {
    }
}

void Controller::shutdown() {
    const std::scoped_lock change{change_mutex_};
    launcher_ = {};
    stop();
    std::unique_lock lock{mutex_};
    dismiss_nodes();
    state_ = State::booted;
    lock.unlock();
    alarm_actions_.finish();
}

void Controller::dismiss_nodes() {
    if (links_) {
        links_->tell_all("shutdown");
    }
    for (auto& node : embedded_nodes_) {
        node.request_stop();
    }
    embedded_nodes_.clear();
    const std::scoped_lock board{board_mutex_};
    monitor_.reset();
}

void Controller::release() {
    shutdown();
    server_.reset();
    const std::scoped_lock lock{mutex_};
    workspace_.remove();
}

void Controller::require(State state, std::string_view command) const {
    if (state_ != state) {
        throw Error{"cannot {} in the state {}: the system must be {}", command, name_of(state_), name_of(state)};
    }
}

State Controller::state() const {
    const std::scoped_lock lock{mutex_};
    return state_;
}

Value Controller::report() const {
    const std::scoped_lock board{board_mutex_};
    return report_;
}

std::filesystem::path Controller::run_folder() const {
    const std::scoped_lock lock{mutex_};
    return last_run_.folder;
}

}  // namespace daqling
