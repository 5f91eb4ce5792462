#include "daqling_core/control/controller.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "daqling_core/control/abandoned_run.hpp"
#include "daqling_core/control/run_folder.hpp"
#include "daqling_core/node/node.hpp"
#include "daqling_core/platform/installation.hpp"
#include "daqling_core/topology/overrides.hpp"

namespace daqling {
namespace {

using std::chrono::milliseconds;

/// For the deadline of configure: far below what any machine does.
constexpr double ring_bytes_made_per_second = 100e6;
/// A node answers `send` within a second. While the controller waits for a frozen one, it cannot watch over the run.
constexpr Duration longest_wait_for_an_answer = std::chrono::seconds{5};
constexpr Duration time_between_looks = milliseconds{200};
/// What a run takes in this time, it has beyond a limit of events or bytes.
constexpr Duration time_between_counts = milliseconds{10};
constexpr Duration longest_wait_for_fresh_status = milliseconds{50};
/// While the system is busy with this, nodes reset their status blocks, which must then not be read.
constexpr const char* busy_starting = "starting";

void throw_if_any(const std::vector<std::string>& faults) {
    if (!faults.empty()) {
        throw Error{"{}", fmt::join(faults, "\n")};
    }
}

std::string endpoint_for(Launch launch, const Workspace& workspace) {
    return launch == Launch::threads ? "inproc://control" : "ipc://" + (workspace.folder() / "control.sock").string();
}

}  // namespace

Controller::Controller(Plan plan, ControllerOptions options)
    : plan_{std::move(plan)},
      options_{std::move(options)},
      workspace_{Workspace::create(options_.shared_memory)},
      links_{endpoint_for(options_.launch, workspace_), plan_.processes, workspace_} {
    require_shared_memory(plan_, options_.shared_memory);
    options_.output = std::filesystem::absolute(options_.output);
    post_status();
    start_embedded_nodes();
}

void Controller::start_embedded_nodes() {
    if (options_.launch == Launch::external) {
        return;
    }
    for (std::uint32_t process = 0; process < plan_.processes.size(); ++process) {
        embedded_nodes_.emplace_back(
            [this, process, name = plan_.processes[process], registry = plan_.registry](const std::stop_token& token) {
                try {
                    for (bool again = true; again;) {
                        auto node = std::make_unique<Node>(workspace_.folder(), process, *registry);
                        if (!node->serve(links_.context(), links_.endpoint(), [&] { return token.stop_requested(); })) {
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
    std::vector<std::string> command{installation_prefix() / "bin/daq-node"};
    for (const auto& module : plan_.modules) {
        const auto& program = plan_.registry->at(module.spec.type).host_program;
        if (module.process == process && !program.empty()) {
            command = program;
        }
    }
    command.insert(command.end(), {plan_.processes.at(process), fmt::format("--number={}", process),
                                   "--workspace=" + workspace_.folder().string(), "--controller=" + links_.endpoint()});
    for (const auto& folder : plan_.registry->folders() | std::views::reverse) {
        command.push_back("--plugins=" + folder.string());
    }
    return command;
}

std::vector<std::string> Controller::await_processes(Duration timeout) {
    const std::scoped_lock lock{mutex_};
    return links_.await_hellos(timeout);
}

void Controller::configure() {
    const std::scoped_lock lock{mutex_};
    require(State::booted, "configure");
    post_status();
    state_ = State::error;
    if (const auto silent = links_.await_hellos(options_.patience); !silent.empty()) {
        throw Error{"no word in {:.3g} s from process {}", to_seconds(options_.patience), fmt::join(silent, ", ")};
    }
    double ring_bytes = 0;
    for (const auto& module : plan_.modules) {
        ring_bytes += static_cast<double>(module.spec.ring_bytes);
    }
    const Duration timeout = options_.patience + from_seconds(ring_bytes / ring_bytes_made_per_second);
    throw_if_any(links_.ask("allocate", specs_by_process(plan_), timeout));
    throw_if_any(links_.ask_all("connect", timeout));
    {
        const std::scoped_lock board{board_mutex_};
        monitor_ = std::make_unique<Monitor>(plan_, workspace_);
    }
    state_ = State::ready;
    post_status();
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
        last_run_ = create_run_folder(options_.output, plan_.topology, last_run_.number);
        note_run(workspace_.folder(), plan_, last_run_);
        if (runs_left_ && *runs_left_ > 0) {
            --*runs_left_;
        }
        stopwatch_ = {};
        run_ = std::make_unique<RunControl>(plan_, links_, *monitor_, alarm_actions_, last_run_, options_.patience);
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

void Controller::switch_state(const std::string& command, State from, State to) {
    const std::scoped_lock lock{mutex_};
    require(from, command);
    if (to == State::paused && run_->stopping()) {
        throw Error{"cannot pause: run {} is ending", last_run_.number};
    }
    const Busy busy{*this, to == State::paused ? "pausing" : "resuming"};
    std::map<std::size_t, Value> requests;
    for (const auto& module : plan_.modules) {
        if (module.on_failure == OnFailure::stop ||
            (!links_.has_died(module.process) && !run_->is_restarting(module.process))) {
            requests.emplace(module.process, Value::object());
        }
    }
    std::vector<std::string> faults;
    if (to == State::running) {
        // Consumers first: a trigger that is still paused would pass over what a source has kept back.
        auto first = requests;
        for (auto& [process, request] : first) {
            request.add("only_consumers", true);
        }
        faults = links_.ask(command, std::move(first), options_.patience);
    }
    if (faults.empty()) {
        faults = links_.ask(command, std::move(requests), options_.patience);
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

std::vector<const PlannedModule*> Controller::modules_called(const std::string& name) const {
    std::vector<const PlannedModule*> found;
    std::vector<std::string> names;
    for (const auto& module : plan_.modules) {
        if (module.spec.name == name || (!name.empty() && module.replica_of == name)) {
            found.push_back(&module);
        }
        if (module.spec.replica.index == 0) {
            names.push_back(module.replica_of.empty() ? module.spec.name : module.replica_of);
        }
    }
    if (found.empty()) {
        throw ConfigError{fmt::format("there is no module {}.{}", Value{name}.brief(), suggest(name, names))};
    }
    return found;
}

const Command& Controller::command_of(const std::string& module, const std::string& command) const {
    const ModuleType& type = plan_.registry->at(modules_called(module).front()->spec.type);
    try {
        return type.command(command);
    } catch (const Error& error) {
        throw ConfigError{error.what()};
    }
}

std::string Controller::send(const std::string& module, const std::string& command, const Value& arguments) {
    const std::scoped_lock lock{mutex_};
    const Command& declared = command_of(module, command);
    const Value request = Value::object({{"modules", Value::list()},
                                         {"name", command},
                                         {"arguments", declared.write_settings(declared.read_arguments(arguments))}});
    if (!run_) {
        throw Error{"{} takes commands only during a run", module};
    }
    post_status();
    const auto targets = modules_called(module);
    std::map<std::size_t, Value> requests;
    for (const auto* target : targets) {
        requests.try_emplace(target->process, request).first->second.find("modules")->push(target->spec.name);
    }
    Value::List answers;
    auto faults =
        links_.ask("send", std::move(requests), std::min(options_.patience, longest_wait_for_an_answer), &answers);
    std::vector<std::string> lines;
    for (const auto* target : targets) {
        const std::string& name = target->spec.name;
        const auto answer =
            std::ranges::find_if(answers, [&](const Value& each) { return each.at("module").is(name); });
        if (answer == answers.end()) {
            continue;
        }
        if (const Value* refusal = answer->find("refusal")) {
            faults.push_back(refusal->as_text());
        } else {
            lines.push_back((targets.size() > 1 ? name + ": " : "") + answer->at("text").as_text());
        }
    }
    if (!faults.empty()) {
        // The user must know which replicas have done it.
        faults.insert(faults.end(), lines.begin(), lines.end());
    }
    throw_if_any(faults);
    return fmt::format("{}", fmt::join(lines, "\n"));
}

void Controller::serve_clients(std::function<std::optional<Value>(const Value&)> handler) {
    auto answer = [this, first = std::move(handler)](const Value& request) {
        auto given = first ? first(request) : std::nullopt;
        return given ? std::move(*given) : serve(request);
    };
    server_ = std::make_unique<ClientServer>(workspace_.folder(), plan().name, std::move(answer));
}

Value Controller::serve(const Value& request) {
    const Value& command = request.at("command");
    if (command.is("status")) {
        return status();
    }
    if (command.is("report")) {
        return report();
    }
    if (command.is("plots")) {
        return plots();
    }
    if (command.is("plan")) {
        const Plan now = plan();
        Value description = now.describe();
        description.set("topology", now.topology);
        return description;
    }
    if (command.is("pause") || command.is("resume")) {
        command.is("pause") ? pause() : resume();
        return {};
    }
    if (command.is("send")) {
        const std::string& module = request.at("module").as_text();
        const std::string& name = request.at("name").as_text();
        const auto words = SettingType<std::vector<std::string>>::read(request.at("assignments"));
        std::unique_lock lock{mutex_};
        const auto registry = plan_.registry;  // It keeps the command alive.
        const Command& declared = command_of(module, name);
        lock.unlock();
        return send(module, name, read_assignments(words, declared, request.at("folder").as_text()));
    }
    throw ConfigError{fmt::format("there is no request {}", command.brief())};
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
        forget_run(workspace_.folder());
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
    links_.tell_all("shutdown");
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

Value Controller::status() const {
    const auto deadline = Clock::now() + longest_wait_for_fresh_status;
    std::unique_lock lock{mutex_, std::defer_lock};
    while (!lock.try_lock() && Clock::now() < deadline) {
        std::this_thread::sleep_for(milliseconds{1});
    }
    if (lock) {
        post_status();
    }
    const std::scoped_lock board{board_mutex_};
    Value status = posted_status_;
    if (!lock && monitor_ && busy_ != busy_starting) {
        // Whoever has the lock waits for a node, and little but the counters has changed since it took it.
        const auto snapshots = monitor_->snapshots();
        auto& modules = status.find("modules")->as_object();
        for (std::size_t index = 0; index < std::min(snapshots.size(), modules.size()); ++index) {
            monitor_->describe(index, snapshots[index], modules[index].value);
        }
    }
    const char* doing = busy_;
    status.add("busy", doing == nullptr ? Value{} : Value{doing});
    return status;
}

void Controller::post_status() const {
    Value status = make_status();
    const auto progress =
        run_ ? RunProgress::measure(plan_, monitor_->snapshots(), stopwatch_.elapsed(Clock::now())) : progress_;
    status.add("limits", limits_.write());
    status.add("progress", progress.write());
    status.add("runs_left", runs_left_ ? Value{*runs_left_} : Value{});
    const std::scoped_lock board{board_mutex_};
    posted_status_ = std::move(status);
}

Value Controller::make_status() const {
    const auto snapshots = monitor_ ? monitor_->snapshots() : std::vector<ModuleSnapshot>(plan_.modules.size());
    Value modules = Value::object();
    for (std::size_t index = 0; index < snapshots.size(); ++index) {
        const auto& module = plan_.modules[index];
        State state = monitor_ ? State::ready : State::booted;
        if (monitor_ && (links_.has_died(module.process) || has_failed(snapshots[index]) ||
                         (run_ && run_->is_restarting(module.process)))) {
            state = State::error;
        } else if (is_active(snapshots[index].phase)) {
            state = state_ == State::paused ? State::paused : State::running;
        }
        Value entry = Value::object({{"type", module.spec.type},
                                     {"state", name_of(state)},
                                     {"pid", links_.pid(module.process)},
                                     {"on_failure", name_of(module.on_failure)},
                                     {"counters", Value::object()}});
        if (!module.replica_of.empty()) {
            entry.add("replica_of", module.replica_of);
        }
        if (monitor_) {
            monitor_->describe(index, snapshots[index], entry);
        }
        modules.add(module.spec.name, std::move(entry));
    }
    Value status = Value::object({{"name", plan_.name},
                                  {"state", name_of(state_)},
                                  {"run", last_run_.number == 0 ? Value{} : Value{last_run_.number}},
                                  {"stopping", run_ && run_->stopping()},
                                  {"modules", std::move(modules)}});
    describe_run(snapshots, status);
    return status;
}

void Controller::describe_run(const std::vector<ModuleSnapshot>& modules, Value& status) const {
    status.set("links", monitor_ ? monitor_->describe_links(modules) : Value::list());
    if (run_) {
        run_->describe(modules, status);
        return;
    }
    status.set("verdict", report_.is_null() ? Value{} : report_.at("status"));
    status.set("bottleneck", {});
    for (const auto* key : {"problems", "alarms"}) {
        status.set(key, report_.is_null() ? Value::list() : report_.at(key));
    }
}

Value Controller::plots() const {
    const std::scoped_lock board{board_mutex_};
    return monitor_ && busy_ != busy_starting ? monitor_->plots() : Value::object();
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
