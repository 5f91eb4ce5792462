#include "daqling_core/topology/plan.hpp"
#include "test/unit/fixtures.hpp"

namespace daqling::test {
namespace {

constexpr const char* chain = R"({"modules": {
    "disk":    {"type": "recorder", "inputs": ["builder", "tpg"]},
    "wib":     {"type": "emulator", "settings": {"format": "wibeth", "sources": 4}, "process": "readout"},
    "tpg":     {"type": "tpg", "inputs": ["wib"], "process": "readout"},
    "trigger": {"type": "multiplicity_trigger", "inputs": ["tpg"]},
    "buffer":  {"type": "latency_buffer", "inputs": ["wib", "trigger"]},
    "builder": {"type": "event_builder", "inputs": ["buffer", "trigger"]}}})";

Plan plan_chain(const std::vector<std::string>& overrides = {}) { return plan_text(chain, registry(), overrides); }

Plan plan_modules(const std::string& modules) { return plan_text(R"({"modules": {)" + modules + "}}", registry()); }

const ModuleSpec& spec_of(const Plan& plan, const char* name) {
    const auto found = std::ranges::find_if(plan.modules, [&](const auto& module) { return module.spec.name == name; });
    REQUIRE(found != plan.modules.end());
    return found->spec;
}

}  // namespace

TEST_CASE("The plan has the processes and starts consumers first", "[topology]") {
    const Value plan = plan_chain().describe();
    CHECK(plan.at("processes").dump() == R"(["readout", "trigger", "buffer", "builder", "disk"])");
    CHECK(plan.at("start_order").dump() == R"([["disk"], ["builder"], ["buffer"], ["trigger"], ["tpg"], ["wib"]])");
}

TEST_CASE("depends_on wins over the order of the graph", "[topology]") {
    const auto plan = plan_modules(R"("a": {"type": "emulator"}, "b": {"type": "emulator", "depends_on": ["disk"]},
                                      "disk": {"type": "recorder", "inputs": ["a", "b"], "depends_on": ["a"]})");
    CHECK(plan.describe().at("start_order").dump() == R"([["a"], ["disk"], ["b"]])");
}

TEST_CASE("A ring holds what its buffer must wait for however small it is asked to be", "[topology]") {
    const auto ring = [](const std::vector<std::string>& overrides) {
        return spec_of(plan_chain(overrides), "wib").ring_bytes;
    };
    constexpr std::uint64_t row = 4 * record_stride(7200);
    const auto least = ring({"wib.ring=1"});
    CHECK(least > row * (4096 * 32 + 4096 + 2048 + 8192) / 2048);
    CHECK(least < ring({}));
    CHECK(ring({"wib.ring=1", "trigger.before=10ms"}) > least + row * 300);
    CHECK(ring({"wib.ring=1", "trigger.after=10ms"}) == least);
    CHECK(ring({"wib.ring=1GiB"}) == 1U << 30U);
    CHECK(ring({"buffer.capacity=2GiB"}) >= 2U << 30U);
}

TEST_CASE("Only what feeds a module that matches by time is told so", "[topology]") {
    CHECK(spec_of(plan_chain(), "wib").matched_by_time);
    const auto untriggered = plan_chain({"trigger.enabled=false", "buffer.enabled=false", "builder.enabled=false"});
    CHECK_FALSE(spec_of(untriggered, "wib").matched_by_time);
    CHECK(spec_of(untriggered, "disk").inputs.size() == 1);
}

TEST_CASE("The resolved topology gives the same plan again", "[topology]") {
    const Plan plan = plan_chain({"trigger.before=30us", "wib.rate=1 Gb/s", "disk.directory=7", "tpg.cpus=[0]"});
    const Plan again = plan_text(plan.topology.dump(true), registry());
    CHECK(again.topology.dump() == plan.topology.dump());
    CHECK(again.describe().dump() == plan.describe().dump());
    for (const auto& module : plan.modules) {
        CHECK(ModuleSpec::read(module.spec.write()).write().dump() == module.spec.write().dump());
    }
}

TEST_CASE("All faults are listed at once with line and nearest name", "[topology]") {
    CHECK_THROWS_WITH(plan_modules(R"(
        "wib": {"type": "emulater"},
        "tpg": {"type": "tpg", "inputs": ["wbi"], "settings": {"treshold": 3, "filter": "runing_sum"}},
        "2nd": {"type": "recorder", "input": ["tpg"], "io": "plain"},
        "fast": {"type": "emulator", "settings": {"count": "many", "size": 8}},
        "file": {"type": "file_reader", "settings": {"path": "/no/such.wibeth", "format": "wibeth", "repat": 2}},
        "more": {"type": "file_reader", "settings": {"$ref": "#/gone"}})"),
                      R"(topology:2: module "wib": there is no type of module "emulater". Did you mean "emulator"?
topology:3: module "tpg" has no setting "treshold". Did you mean "threshold"?
topology:3: module "tpg": setting "filter" cannot be "runing_sum". Did you mean "running_sum"?
topology:3: module "tpg": "inputs" names "wbi", but there is no such module. Did you mean "wib"?
topology:4: a module's name must be up to 64 letters, digits and _, starting with a letter, not "2nd".
topology:4: module "2nd": "io" belongs inside "settings".
topology:4: module "2nd" has no key "input". Did you mean "inputs"?
topology:5: module "fast": setting "count" must be a whole number, not "many".
topology:5: module "fast": setting "size" must be at least 32, not 8.
topology:6: module "file" has no setting "repat". Did you mean "repeat"?
topology:6: module "file": setting "path" names /no/such.wibeth: No such file or directory.
topology:7: "$ref" "#/gone" finds no "gone". Choose from "modules".)");
}

TEST_CASE("An impossible graph is refused", "[topology]") {
    const auto [change, message] = GENERATE(table<std::string, std::string>({
        {R"(tpg.inputs=["trigger"])", "the inputs form a cycle: "},
        {R"(wib.depends_on=["wib"])", "form a cycle: wib -> wib"},
        {R"(trigger.inputs=["wib"])", R"(takes hits, but "wib" gives fragments)"},
        {R"(wib.inputs=["tpg"])", "cycle"},
        {R"(buffer.inputs=["wib"])", "needs exactly one input of decisions, and has 0"},
        {R"(builder.inputs=["trigger"])", "needs an input of answers"},
        {R"(tpg.inputs=[])", R"(needs "inputs")"},
        {R"(tpg.inputs=["wib", "wib"])", R"(names "wib" twice)"},
        {R"(tpg.inputs=[{"from": "wib", "sources": [9]}])", "picks source 9"},
        {R"(buffer.inputs=[{"from": "wib", "sampling": true}, "trigger"])", "cannot sample"},
        {R"(wib.format=counter)", R"(reads only the formats "wibeth")"},
        {R"(wib.type=../emulator)", "no type of module"},
        {R"(trigger.before=1000h)", "would need a ring of"},
        {R"(trigger.window=1ns)", "less than one tick"},
        {R"(wib.replicas=2)", "a source has none"},
        {R"(trigger.replicas=2)", "decisions are numbered in one series"},
        {R"(tpg.replicas=5)", "has 5 replicas, but sources for only 4"},
        {R"(buffer.replicas=5)", "has 5 replicas, but sources for only 4"},
        {R"(disk.replicas=1025)", "1024"},
        {R"(disk.on_failure=restrat)", R"(Did you mean "restart"?)"},
        {R"(wbi.count=2)", R"(--set wbi.count: there is no module "wbi". Did you mean "wib"?)"},
        {R"(wib.cuont=2)", R"(--set wib.cuont: module "wib" has no setting "cuont". Did you mean "count"?)"},
        {R"(threshold=2)", "MODULE.SETTING=VALUE"},
    }));
    CHECK_THROWS_WITH(plan_chain({change}), Contains(message));
}

TEST_CASE("A builder refuses buffers that overlap or that follow another trigger", "[topology]") {
    const auto plan = [](const char* second_trigger, int offset) {
        return plan_modules(fmt::format(R"(
            "a": {{"type": "emulator"}}, "b": {{"type": "emulator", "settings": {{"source_offset": {}}}}},
            "t": {{"type": "periodic_trigger", "inputs": ["a"], "settings": {{"period": "1ms"}}}},
            "u": {{"type": "periodic_trigger", "inputs": ["a"], "settings": {{"period": "2ms"}}}},
            "buffer_a": {{"type": "latency_buffer", "inputs": ["a", "t"]}},
            "buffer_b": {{"type": "latency_buffer", "inputs": ["b", "{}"]}},
            "builder": {{"type": "event_builder", "inputs": ["buffer_a", "buffer_b", "t"]}})",
                                        offset, second_trigger));
    };
    CHECK_NOTHROW(plan("t", 1));
    CHECK_THROWS_WITH(plan("t", 0), Contains(R"(gets source 0 from both "buffer_a" and "buffer_b")"));
    CHECK_THROWS_WITH(plan("u", 1), Contains(R"("buffer_b" answers those of "u")"));
}

}  // namespace daqling::test
