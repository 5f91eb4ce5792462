// Requests to a node, to a host's agent and to the controller. An input is a list of them. None starts a module.

#include "daqling_core/control/controller.hpp"
#include "daqling_core/control/host_steward.hpp"
#include "daqling_core/link/link_ends.hpp"
#include "daqling_core/link/zeromq.hpp"
#include "daqling_core/node/node.hpp"
#include "daqling_core/topology/host_plan.hpp"
#include "test/fuzz/enclosure.hpp"
#include "test/fuzz/target.hpp"

namespace daqling::fuzz {
namespace {

/// No type in it has anything to do with the network or a device.
const Registry& harmless_types() {
    static const Registry few = [] {
        Registry types;
        types.add_loader(".so", [](const auto&, const auto&) -> ModuleType { throw Error{"no plug-ins"}; });
        types.add(registry().at("emulator"));
        types.add(registry().at("recorder"));
        return types;
    }();
    return few;
}

Plan small_plan() {
    Plan plan = plan_text(R"({"modules": {"gen": {"type": "emulator", "process": "p", "cpus": "auto"},
                                          "disk": {"type": "recorder", "process": "p", "inputs": ["gen"]}}})",
                          harmless_types());
    plan.modules.front().spec.ring_bytes = 64U << 10U;
    return plan;
}

Seeds node_requests() {
    Value specs = Value::list();
    for (const auto& module : small_plan().modules) {
        specs.push(module.spec.write());
    }
    return {R"([{"id": 1, "command": "allocate", "modules": )" + specs.dump() + R"(}, {"id": 2, "command": "connect"},
        {"id": 3, "command": "prepare", "run": 1, "folder": "run", "topology": {}, "restartable": ["gen"]},
        {"id": 4, "command": "pause"}, {"id": 5, "command": "resume", "only_consumers": true},
        {"id": 6, "command": "close", "module": "gen"}, {"id": 7, "command": "sever", "module": "gen"},
        {"id": 8, "command": "stop"}, {"id": 9, "command": "abort"}, {"id": 10, "command": "shutdown"}])"};
}

/// The node answers each request, by its id or with an error, and lives on.
void ask_node(Tape tape) {
    const Value requests = tape.json();
    for (const auto& request : requests.as_list()) {
        const Value* command = request.is_object() ? request.find("command") : nullptr;
        const bool starts = command != nullptr && (command->is("start") || command->is("rejoin"));
        if (starts || (command != nullptr && request.find("link_terms") != nullptr)) {
            return;
        }
    }
    const Workspace workspace = Workspace::create(emptied("systems"));
    zmq::context_t context{0};
    zmq::socket_t controller{context, zmq::socket_type::dealer};
    controller.bind("inproc://control");
    controller.set(zmq::sockopt::rcvtimeo, 10'000);
    std::size_t sent = 0;
    // The node asks this between two requests.
    const auto is_over = [&] {
        zmq::message_t message;
        require(controller.recv(message).has_value());
        const Value reply = surely([&] { return parse_json(message.to_string()); });
        require(reply.find(sent == 0 ? "hello" : "id") != nullptr || reply.find("error") != nullptr);
        if (sent == requests.as_list().size()) {
            return true;
        }
        return !controller.send(zmq::message_t{requests.as_list()[sent++].dump()}, zmq::send_flags::none);
    };
    require(Node{workspace.folder(), 0, harmless_types()}.serve(context, "inproc://control", is_over));
}

Keys fixed_keys() {
    const std::string secret(40, '1');
    std::array<char, 41> derived{};
    require(::zmq_curve_public(derived.data(), secret.c_str()) == 0);
    return {derived.data(), secret, secret};
}

Seeds agent_requests() {
    const Plan plan = small_plan();
    const std::string part = write_host_plan(plan, whole_share(plan)).dump();
    return {R"([{"command": "place", "plan": )" + part + "}]",
            R"([{"command": "brief", "host": "a", "period": 0.1, "plugins": ["p"], "topology": {}, "plan": )" + part +
                R"(}, {"command": "check_output", "output": "runs"},
                {"node": 0, "letter": {"id": 1, "command": "prepare", "run": 1}},
                {"command": "plots"}, {"command": "close_run"}])",
            R"([{"link": )" + LinkSettings{.takers = plan.modules.back().spec.inputs}.write().dump() + "}]",
            R"([{"terms": )" + LinkTerms{fixed_keys(), "127.0.0.1", {7000, 7001}, {}}.write().dump() + "}]"};
}

void ask_agent(Tape tape) {
    const Value requests = tape.json();
    const Workspace workspace = Workspace::create(emptied("systems"));
    emptied("runs");
    HostSteward steward{workspace, harmless_types()};
    for (const auto& request : requests.as_list()) {
        if (const Value* letter = request.find("letter")) {
            steward.pass_on(request.at("node").as_integer<std::size_t>(), *letter);
        } else if (const Value* link = request.find("link")) {
            round_trip<LinkSettings>(*link);
        } else if (const Value* terms = request.find("terms")) {
            (void)LinkTerms::read(*terms).write();
        } else if (const auto answer = refusable([&] { return steward.serve(request); })) {
            require(answer->is_object());
        }
        surely([&] { return parse_json(steward.take_state(true).dump()); });
    }
}

Seeds client_requests() {
    return {R"([{"command": "status"}, {"command": "report"}, {"command": "plots"}])", R"([{"command": "plan"}])",
            R"([{"command": "pause"}, {"command": "resume"},
                {"command": "send", "module": "disk", "name": "record", "folder": "f", "assignments": ["duration=2s"]}])",
            R"([{"limits": {"duration": "2 min", "events": 1e3, "bytes": "1 GB", "runs": 2}}])"};
}

/// Whatever is refused, the system stays ready.
void ask_controller(Tape tape) {
    static Controller controller{small_plan(), {.output = emptied("runs"), .shared_memory = emptied("systems")}};
    if (controller.state() == State::booted) {
        controller.configure();
    }
    const Value requests = tape.json();
    for (const auto& request : requests.as_list()) {
        try {
            if (const Value* limits = request.find("limits")) {
                round_trip<RunLimits>(*limits);
            } else {
                controller.serve(request);
            }
        } catch (const Error& refusal) {
            require(*refusal.what() != '\0');
        }
        require(controller.state() == State::ready);
    }
}

const Target node_target{"node", node_requests, ask_node};
const Target agent_target{"agent", agent_requests, ask_agent};
const Target client_target{"client", client_requests, ask_controller};

}  // namespace
}  // namespace daqling::fuzz
