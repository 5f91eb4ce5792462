// A topology with its `$ref`s and overrides, through to the plan; and one module's settings, among sound neighbours.

#include "daqling_core/topology/plan.hpp"
#include "test/fuzz/enclosure.hpp"
#include "test/fuzz/target.hpp"

namespace daqling::fuzz {
namespace {

Seeds topologies() {
    using namespace std::string_literals;
    copy(std::filesystem::path{SOURCE_FOLDER} / "configs/parts", scratch() / "parts");
    put("packets", std::string(2 * 7200, '\0'));
    Seeds seeds{
        R"({"hosts": {"a": {"address": "127.0.0.2"}, "b": {"address": "127.0.0.3"}}, "modules": {
            "gen": {"type": "emulator", "host": "a", "ring": "8MiB", "settings": {"sources": 4, "rate": "1kHz"}},
            "two": {"$ref": "#/modules/gen", "enabled": false},
            "builder": {"type": "event_builder", "host": ["a", "b"], "replicas": 2, "inputs": ["gen"]},
            "disk": {"type": "recorder", "host": "b", "depends_on": [], "on_failure": "continue",
                     "inputs": [{"from": "gen", "sources": [1], "sampling": true}, "builder"]}}})"
        "\0gen.count=1e3\0disk.max_file_size=1GiB\0gen.sources=[1,2]"s,
        R"({"modules": {"wib": {"type": "file_reader", "process": "p", "cpus": "auto",
                                "settings": {"path": "packets", "format": "wibeth"}},
                        "tpg": {"type": "tpg", "inputs": ["wib"], "inline": true}}})",
        R"({"modules": {"gen": {"type": "emulator"}}, "alarms": {
            "rules": {"few": {"rate": "gen.records_out", "below": "1kHz", "for": "30s", "text": "Why?"}},
            "actions": {"chat": {"webhook": "http://127.0.0.1/a", "on": ["raised"], "alarms": ["loss", "few"]}}}})"};
    const Seeds examples = configs_in("");
    std::ranges::copy_if(examples, std::back_inserter(seeds), [](const std::string& text) {
        try {
            Tape{text}.json();
            return plan_text(text, registry(), {}, scratch()).modules.size() <= 8;
        } catch (const Error&) {
            return false;  // It needs Python, DPDK or AF_XDP.
        }
    });
    require(seeds.size() >= 6, "hardly any example is a seed");
    return seeds;
}

void check_plan(const Plan& plan) {
    surely([&] { return parse_json(plan.describe().dump()); });
    for (const auto& module : plan.modules) {
        const ModuleSpec& spec = module.spec;
        require(!spec.output || spec.ring_bytes >= record_stride(spec.output->max_payload), spec.name);
        // As its node will.
        surely([&] { return ModuleSpec::read(parse_json(spec.write().dump())); });
    }
    const std::string resolved = plan.topology.dump();
    const Plan again = surely([&] { return plan_text(resolved, registry(), {}, scratch()); });
    // Not the alarms: a webhook is a secret, and is not written down.
    const std::string before = plan.topology.at("modules").dump();
    const std::string after = again.topology.at("modules").dump();
    require(before == after, before + " became " + after);
    require(again.shared_bytes() == plan.shared_bytes());
}

void plan_topology(Tape tape) {
    Tape{tape}.json();
    const std::string text = tape.text();
    std::vector<std::string> overrides;
    while (!tape.empty()) {
        const std::string& word = overrides.emplace_back(tape.text());
        if (word.find_first_of("/~\\") != std::string::npos || word.find("..") != std::string::npos) {
            return;
        }
    }
    check_plan(plan_text(text, registry(), overrides, scratch()));
}

/// A module of each type, with the least that it needs.
const Value& catalogue() {
    static const Value modules = parse_json(R"({
        "gen": {"type": "emulator", "settings": {"sources": 2, "faults": {"drop": 0.1, "reset": [5]}}},
        "wib": {"type": "emulator", "settings": {"format": "wibeth"}},
        "tile": {"type": "emulator", "settings": {"format": "tristan"}},
        "file": {"type": "file_reader", "settings": {"path": "packets", "format": "wibeth"}},
        "udp": {"type": "udp_reader", "settings": {"port": 6000, "format": "wibeth", "sources": 2}},
        "tcp": {"type": "tcp_reader", "settings": {"port": 6000, "format": "wibeth"}},
        "tpg": {"type": "tpg", "inputs": ["wib"]},
        "table": {"type": "histogram", "inputs": ["tile"], "settings": {"layout": "tristan", "channels": 4}},
        "crowd": {"type": "multiplicity_trigger", "inputs": ["tpg"]},
        "clock": {"type": "periodic_trigger", "inputs": ["wib"], "settings": {"period": "1ms"}},
        "hand": {"type": "software_trigger", "inputs": ["wib"]},
        "board": {"type": "external_trigger", "inputs": ["gen"]},
        "merger": {"type": "trigger_merger", "inputs": ["clock", "hand"]},
        "few": {"type": "prescaler", "inputs": ["gen"]},
        "buffer": {"type": "latency_buffer", "inputs": ["wib", "clock"]},
        "builder": {"type": "event_builder", "inputs": ["wib"], "settings": {"match": "timestamp"}},
        "server": {"type": "fragment_server", "inputs": ["gen"], "settings": {"port": 6001}},
        "asker": {"type": "fragment_requester", "inputs": ["builder"],
                  "settings": {"servers": [{"port": 6001, "sources": [7]}], "format": "wibeth"}},
        "sender": {"type": "udp_sender", "inputs": ["gen"], "settings": {"port": 6002}},
        "stream": {"type": "publisher", "inputs": ["gen"], "settings": {"port": 6003}},
        "disk": {"type": "recorder", "inputs": ["wib"], "settings": {"mode": "on_command", "history": "1ms"}}})");
    return modules;
}

void add_with_inputs(const std::string& name, const Value& module, Value& modules) {
    modules.set(name, module);
    if (const Value* inputs = module.find("inputs")) {
        for (const auto& input : inputs->as_list()) {
            const std::string& from = (input.is_object() ? input.at("from") : input).as_text();
            add_with_inputs(from, catalogue().at(from), modules);
        }
    }
}

Plan plan_around(const Value& module) {
    Value modules = Value::object();
    add_with_inputs("it", module, modules);
    return plan_text(Value::object({{"modules", modules}}).dump(), registry(), {}, scratch());
}

/// As resolved, so that every setting is there to be changed.
Seeds resolved_modules() {
    put("packets", std::string(2 * 7200, '\0'));
    Seeds seeds;
    for (const auto& [name, module] : catalogue().as_object()) {
        Value resolved = module;
        Value& settings = resolved.set("settings", plan_around(module).topology.at("modules").at("it").at("settings"));
        if (settings.find("path") != nullptr) {
            settings.set("path", "packets");
        }
        seeds.push_back(resolved.dump());
    }
    return seeds;
}

const Target topology_target{"topology", topologies, plan_topology};
const Target settings_target{"settings", resolved_modules, [](Tape tape) { check_plan(plan_around(tape.json())); }};

}  // namespace
}  // namespace daqling::fuzz
