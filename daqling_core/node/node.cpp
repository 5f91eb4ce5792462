#include "daqling_core/node/node.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "daqling_core/config/json.hpp"
#include "daqling_core/link/zeromq.hpp"
#include "daqling_core/platform/installation.hpp"
#include "daqling_core/platform/preferred_node.hpp"

namespace daqling {
namespace {

constexpr std::chrono::milliseconds listening_period{500};
constexpr int farewell_ms = 500;

void send(zmq::socket_t& socket, const Value& message) {
    const std::string text = message.dump();
    despite_signals([&] { return socket.send(zmq::buffer(text), zmq::send_flags::none); });
}

bool begins_something(const Value& command) {
    return std::ranges::any_of(std::array{"allocate", "connect", "retune", "prepare", "start", "rejoin"},
                               [&](const char* name) { return command.is(name); });
}

std::shared_ptr<const RunInfo> read_run(const Value& run) {
    return std::make_shared<const RunInfo>(
        RunInfo{run.at("run").as_integer<std::uint64_t>(), run.at("folder").as_text(), run.at("topology")});
}

ModuleHost::Restartable read_restartable(const Value& run) {
    const auto names = SettingType<std::vector<std::string>>::read(run.at("restartable"));
    return {names.begin(), names.end()};
}

}  // namespace

Node::Node(const std::filesystem::path& workspace, std::uint32_t number, const Registry& registry)
    : workspace_{Workspace::join(workspace, number)}, number_{number}, registry_{registry} {}

bool Node::serve(zmq::context_t& context, const std::string& endpoint, const std::function<bool()>& told_to_quit) {
    zmq::socket_t socket{context, zmq::socket_type::dealer};
    socket.set(zmq::sockopt::routing_id, std::to_string(number_));
    socket.set(zmq::sockopt::linger, farewell_ms);
    socket.connect(endpoint);
    send(socket, Value::object({{"hello", std::string{version()}}, {"pid", ::getpid()}}));

    while (!shutting_down_ && !makes_way_ && !told_to_quit() && workspace_.controller_alive()) {
        answer(socket, listening_period);
    }
    is_quitting_ = true;
    const bool is_restartable =
        std::ranges::any_of(hosts_, [](const auto& entry) { return entry.second->is_restartable(); });
    if (makes_way_ || (is_restartable && !shutting_down_ && workspace_.controller_alive())) {
        give_all(ModuleHost::leave);
        return wait_until_inactive(socket, std::chrono::seconds{5});
    }
    return wind_up(socket);
}

void Node::answer(zmq::socket_t& socket, std::chrono::milliseconds timeout) {
    socket.set(zmq::sockopt::rcvtimeo, static_cast<int>(timeout.count()));
    zmq::message_t message;
    // A signal ends the wait, as it may be the one that tells this process to quit.
    if (zmq_msg_recv(message.handle(), socket.handle(), 0) < 0) {
        if (zmq_errno() != EAGAIN && zmq_errno() != EINTR) {
            throw zmq::error_t{};
        }
        return;
    }
    Value reply = Value::object();
    try {
        const Value request = parse_json(message.to_string());
        reply.add("id", request.at("id"));
        if (const Value* pid = request.find("pid"); pid == nullptr || pid->as_integer<int>() == ::getpid()) {
            execute(request, reply);
        }
    } catch (const std::exception& error) {
        reply.add("error", error.what());
    }
    send(socket, reply);
}

void Node::execute(const Value& request, Value& reply) {
    const Value& command = request.at("command");
    if (is_quitting_ && begins_something(command)) {
        throw Error{"process {} is quitting, and cannot {}", ::getpid(), command.as_text()};
    }
    if (command.is("allocate")) {
        if (const Value* terms = request.find("link_terms")) {
            link_ends_.emplace(LinkTerms::read(*terms));
        }
        allocate(request.at("modules"), false);
        reply.add("answers", link_ends_ ? Value::list({link_ends_->endpoints()}) : Value::list());
    } else if (command.is("connect")) {
        connect();
        if (link_ends_) {
            link_ends_->connect(request.at("endpoints"));
        }
    } else if (command.is("retune")) {
        for (const auto& spec : request.at("modules").as_list()) {
            hosts_.at(spec.at("name").as_text())->retune(ModuleSpec::read(spec));
        }
    } else if (command.is("prepare")) {
        prepare(request);
    } else if (command.is("leave")) {
        makes_way_ = true;
    } else if (command.is("rejoin")) {
        makes_way_ = true;  // Should this fail, it starts afresh.
        rejoin(request);
        makes_way_ = false;
    } else if (command.is("send")) {
        reply.add("answers", send_to_modules(request));
    } else if (command.is("shutdown")) {
        shutting_down_ = true;
    } else {
        steer_run(request);
    }
}

void Node::steer_run(const Value& request) {
    const Value& command = request.at("command");
    if (command.is("start")) {
        for (const auto& name : request.at("modules").as_list()) {
            hosts_.at(name.as_text())->start();
        }
    } else if (command.is("pause")) {
        give_all(ModuleHost::pause);
    } else if (command.is("resume")) {
        for (const auto& [name, host] : hosts_) {
            if (request.find("only_consumers") == nullptr || !host->spec().inputs.empty()) {
                host->withdraw(ModuleHost::pause);
            }
        }
    } else if (command.is("stop")) {
        give_all(ModuleHost::stop);
    } else if (command.is("close") && request.find("module") != nullptr) {
        hosts_.at(request.at("module").as_text())->give(ModuleHost::close);
    } else if (command.is("close")) {
        give_all(ModuleHost::close);
    } else if (command.is("sever")) {
        const std::string& name = request.at("module").as_text();
        link_ends().sever(name);
        doorbell_of(name)->ring(Doorbell::command);
    } else if (command.is("abort")) {
        give_all(ModuleHost::abort);
    } else {
        throw Error{"there is no command {}", command.brief()};
    }
}

Value Node::send_to_modules(const Value& request) {
    std::map<std::string, std::future<std::string>> awaited;
    for (const auto& name : request.at("modules").as_list()) {
        awaited[name.as_text()] =
            hosts_.at(name.as_text())->send(request.at("name").as_text(), request.at("arguments"));
    }
    const auto deadline = Clock::now() + std::chrono::seconds{1};
    Value answers = Value::list();
    for (auto& [name, answer] : awaited) {
        Value entry = Value::object({{"module", name}});
        try {
            entry.add("text",
                      answer.wait_until(deadline) == std::future_status::ready
                          ? answer.get()
                          : name + " is held up, and will do that as soon as it can. Its log will have its answer.");
        } catch (const std::exception& error) {
            entry.add("refusal", error.what());
        }
        answers.push(std::move(entry));
    }
    return answers;
}

void Node::prepare(const Value& request) {
    const auto run = read_run(request);
    const auto restartable = read_restartable(request);
    for (const auto& [name, host] : hosts_) {
        host->prepare(run, restartable);
    }
    if (link_ends_) {
        link_ends_->begin_run();
    }
}

void Node::rejoin(const Value& request) {
    allocate(request.at("modules"), true);
    connect();
    const auto run = read_run(request.at("run"));
    const auto restartable = read_restartable(request.at("run"));
    const ModuleHost::Restart restart{request.at("restarts").as_integer<std::uint32_t>(),
                                      read_duration(request.at("elapsed"))};
    const auto& names = request.at("start").as_list();
    for (const auto& name : names) {
        hosts_.at(name.as_text())->prepare(run, restartable, restart);
    }
    if (request.at("paused").as_bool()) {
        give_all(ModuleHost::pause);
    }
    // The controller keeps the real deadline. This one only gets the node back to its commands.
    const auto deadline = Clock::now() + std::chrono::seconds{5};
    for (const auto& name : names) {
        ModuleHost& host = *hosts_.at(name.as_text());
        host.start();
        while (&name != &names.back() && host.phase() == Phase::starting && Clock::now() < deadline) {
            std::this_thread::sleep_for(std::chrono::microseconds{200});
        }
    }
}

void Node::allocate(const Value& specs, bool exist) {
    for (const auto& value : specs.as_list()) {
        const ModuleSpec spec = ModuleSpec::read(value);
        try {
            const PreferredNode preferred{spec.numa_node};
            const auto path = workspace_.status(spec.name);
            const auto& status = statuses_[spec.name] = exist ? Status::open(path, spec) : Status::create(path, spec);
            if (spec.output && !exist) {
                const auto cursors = static_cast<std::uint32_t>(spec.readers.size());
                (rings_[spec.name] = Ring::create(workspace_.ring(spec.name), spec.ring_bytes, cursors))->prefault();
            }
            const ModuleType& type = spec.is_link_end() ? link_ends().add(spec) : registry_.at(spec.type);
            hosts_[spec.name] = std::make_unique<ModuleHost>(spec, type, status);
            // Last, as the module's own memory may have to be locked, and the ring only gains by it.
            if (spec.output && spec.output->live) {
                ring_of(spec.name)->lock_in_memory();
            }
        } catch (const std::exception& error) {
            throw Error{"{}: {}", spec.name, error.what()};
        }
    }
}

void Node::connect() {
    for (const auto& [name, host] : hosts_) {
        const ModuleSpec& spec = host->spec();
        std::vector<ModuleHost::Producer> producers;
        producers.reserve(spec.inputs.size());
        for (const auto& input : spec.inputs) {
            // A sampler races with the writer by design. Its own mapping keeps that from a race detector's sight.
            const std::string& writer = input.writer();
            producers.push_back(
                {input.cursor ? ring_of(writer) : Ring::open(workspace_.ring(writer)), doorbell_of(writer)});
        }
        std::vector<Doorbell*> consumers;
        for (const auto* names : {&spec.readers, &spec.samplers}) {
            for (const auto& consumer : *names) {
                consumers.push_back(doorbell_of(consumer));
            }
        }
        host->connect(std::move(producers), spec.output ? ring_of(name) : nullptr, std::move(consumers));
        if (spec.is_in_line()) {
            host->run_within(*hosts_.at(spec.inputs.front().from));
        }
    }
}

const std::shared_ptr<Ring>& Node::ring_of(const std::string& module) {
    auto& ring = rings_[module];
    if (!ring) {
        ring = Ring::open(workspace_.ring(module));
        ring->prefault();
    }
    return ring;
}

Doorbell* Node::doorbell_of(const std::string& module) {
    auto& status = statuses_[module];
    if (!status) {
        status = Status::open(workspace_.status(module), {.plot_points = 0});
    }
    return &status->shared().doorbell;
}

LinkEnds& Node::link_ends() {
    if (!link_ends_) {
        throw Error{"this process has no links to other hosts"};
    }
    return *link_ends_;
}

void Node::give_all(ModuleHost::Order order) {
    for (const auto& [name, host] : hosts_) {
        host->give(order);
    }
}

bool Node::wind_up(zmq::socket_t& socket) {
    if (link_ends_) {
        link_ends_->wind_up();
    }
    give_all(ModuleHost::quit);
    give_all(ModuleHost::stop);
    give_all(ModuleHost::close);
    // After "shutdown" the controller has done all the waiting that is of use.
    if (!shutting_down_ && wait_until_inactive(socket, std::chrono::seconds{5})) {
        return true;
    }
    give_all(ModuleHost::abort);
    return wait_until_inactive(socket, std::chrono::seconds{2});
}

bool Node::wait_until_inactive(zmq::socket_t& socket, Duration patience) {
    const auto deadline = Clock::now() + patience;
    while (std::ranges::any_of(hosts_, [](const auto& entry) { return entry.second->active(); })) {
        if (Clock::now() > deadline) {
            return false;
        }
        answer(socket, std::chrono::milliseconds{2});
    }
    return true;
}

}  // namespace daqling
