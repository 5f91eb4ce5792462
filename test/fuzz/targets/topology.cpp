// A topology with its `$ref`s and overrides, through to the plan.

#include "daqling_core/topology/plan.hpp"
#include "test/fuzz/enclosure.hpp"
#include "test/fuzz/target.hpp"

namespace daqling::fuzz {
namespace {

/// So that the mutator has every setting's name to try.
std::string all_settings() {
    Value all = Value::object();
    for (const auto& name : registry().names()) {
        Value& settings = all.set(name, Value::object({{"type", name}}));
        for (const auto& setting : registry().at(name).settings) {
            settings.set(setting.name(), 1);
        }
    }
    return all.dump();
}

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
        R"({"modules": {"gen": {"type": "emulator"}, "off": {"type": "emulator", "enabled": false, "settings": )" +
            all_settings() + "}}}"};
    const Seeds examples = configs_in("");
    std::ranges::copy_if(examples, std::back_inserter(seeds), [](const std::string& text) {
        try {
            Tape{text}.json();
            return plan_text(text, registry(), {}, scratch()).modules.size() <= 20;
        } catch (const Error&) {
            return false;  // It needs Python, DPDK or AF_XDP.
        }
    });
    require(seeds.size() >= 7, "hardly any example is a seed");
    return seeds;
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
    const Plan plan = plan_text(text, registry(), overrides, scratch());
    surely([&] { return parse_json(plan.describe().dump()); });
    for (const auto& module : plan.modules) {
        const ModuleSpec& spec = module.spec;
        require(!spec.output || spec.ring_bytes >= record_stride(spec.output->max_payload), spec.name);
        // As its node will.
        surely([&] { return ModuleSpec::read(parse_json(spec.write().dump())); });
    }
    const std::string resolved = plan.topology.dump();
    const Plan again = surely([&] { return plan_text(resolved, registry(), {}, scratch()); });
    require(again.topology.dump() == resolved, resolved + " became " + again.topology.dump());
    require(again.shared_bytes() == plan.shared_bytes());
}

const Target topology_target{"topology", topologies, plan_topology};

}  // namespace
}  // namespace daqling::fuzz
