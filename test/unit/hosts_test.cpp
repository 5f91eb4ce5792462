#include "daqling_core/control/controller.hpp"
#include "test/unit/fixtures.hpp"

namespace daqling::test {
namespace {

constexpr const char* spread_chain = R"({
    "hosts": {"front": {"address": "127.0.0.2"}, "left": {"address": "127.0.0.3", "queue": "64KiB"},
              "right": {"address": "127.0.0.4", "rate_limit": "8 Gb/s"}, "unused": {"ssh": "daq@spare"}},
    "modules": {
    "wib":     {"type": "emulator", "host": "front", "ring": 1,
                "settings": {"format": "wibeth", "sources": 4, "count": 300, "rate": "max"}},
    "trigger": {"type": "periodic_trigger", "inputs": ["wib"], "host": "front", "ring": 1,
                "settings": {"period": 20480, "before": 0, "after": 4096, "credits": 2}},
    "buffer":  {"type": "latency_buffer", "inputs": ["wib", "trigger"], "replicas": 2, "host": ["left", "right"]},
    "builder": {"type": "event_builder", "inputs": ["buffer", "trigger"], "replicas": 2, "host": ["right", "left"]},
    "disk":    {"type": "recorder", "inputs": ["builder"]}}})";

std::string faults_with_hosts(const std::string& hosts, const std::string& more_of_gen = "",
                              const std::string& more_of_disk = "") {
    try {
        (void)plan_text(fmt::format(R"({{{}, "modules": {{"gen": {{"type": "emulator", {}}},
                                        "disk": {{"type": "recorder", "inputs": ["gen"], {}}}}}}})",
                                    hosts, more_of_gen, more_of_disk),
                        registry());
    } catch (const ConfigError& error) {
        return error.what();
    }
    return "none";
}

TEST_CASE("the plan has one link for each producer and each other host that reads it") {
    const Plan plan = plan_text(spread_chain, registry());
    const Value described = plan.describe();
    std::vector<std::string> links;
    for (const auto& [name, crossing] : described.at("crossings").as_object()) {
        links.push_back(name + crossing.at("to").dump());
    }
    std::ranges::sort(links);
    CHECK(links == std::vector<std::string>{R"(buffer-0-to-right["builder-0"])", R"(buffer-1-to-left["builder-1"])",
                                            R"(builder-0-to-local["disk"])", R"(builder-1-to-local["disk"])",
                                            R"(trigger-to-left["buffer-0", "builder-1"])",
                                            R"(trigger-to-right["buffer-1", "builder-0"])",
                                            R"(wib-to-left["buffer-0"])", R"(wib-to-right["buffer-1"])"});
    CHECK(described.at("hosts").as_object().size() == 4);
    CHECK(described.at("hosts").at("left").at("processes").dump() == R"(["links.left", "buffer-0", "builder-1"])");
    CHECK(described.at("modules").as_object().size() == 7);
    // What a buffer holds takes room where the buffer is.
    CHECK(described.at("modules").at("wib").at("ring_bytes").as_number() <
          described.at("crossings").at("wib-to-left").at("ring_bytes").as_number() / 4);
    CHECK(plan_text(plan.topology.dump(), registry()).describe().dump() == described.dump());
}

TEST_CASE("hosts that no module names leave a system on one host") {
    const Plan plan =
        plan_text(R"({"hosts": {"far": {"ssh": "far"}}, "modules": {"gen": {"type": "emulator"}}})", registry());
    CHECK(plan.hosts.empty());
}

TEST_CASE("what is wrong with hosts is named") {
    const std::string two = R"("hosts": {"front": {}, "back": {}})";
    CHECK(faults_with_hosts(two, R"("host": "front")", R"("host": "back")") == "none");
    CHECK_THAT(faults_with_hosts(two, R"("host": "frnt")"), Contains(R"(Did you mean "front"?)"));
    CHECK_THAT(faults_with_hosts(R"("name": "x")", R"("host": "front")"), Contains(R"(the topology has no "hosts")"));
    CHECK_THAT(faults_with_hosts(two, "", R"("host": ["front", "back"])"), Contains(R"(needs at least 2 "replicas")"));
    CHECK_THAT(faults_with_hosts(two, R"("host": [])"), Contains("names no host"));
    CHECK_THAT(faults_with_hosts(two, R"("host": "front", "process": "p")", R"("process": "p")"),
               Contains(R"(so they need the same "host")"));
    const std::vector<std::pair<std::string, std::string>> cases{
        {R"("hosts": [])", R"("hosts" must be)"},
        {R"("hosts": {"a b": {}})", "a host's name must be"},
        {R"("hosts": {"a": "10.0.0.5"})", R"(host "a" must be)"},
        {R"("hosts": {"a": {"adress": "x"}})", R"(Did you mean "address"?)"},
        {R"("hosts": {"a": {"address": "10.0.0.5:7000"}})", "takes no port"},
        {R"("hosts": {"a": {"address": "0.0.0.0"}})", "at which other hosts reach it"},
        {R"("hosts": {"a": {"ssh": "-oProxyCommand=x"}})", R"(such as "daq@readout1")"},
        {R"("hosts": {"a": {"ssh": "ssh daq@a"}})", R"(such as "daq@readout1")"},
        {R"("hosts": {"a": {"queue": 100}})", "at least 64 KiB"},
        {R"("hosts": {"a": {"rate_limit": "5kHz"}})", "a rate of data"},
        {R"("network": {"ports": [7010, 7000]})", R"("network": "ports")"},
        {R"("network": {"encrypted": false})", R"(Did you mean "encrypt"?)"}};
    for (const auto& [hosts, message] : cases) {
        CHECK_THAT(faults_with_hosts(hosts), Contains(message));
    }
}

TEST_CASE("a chain across hosts balances from end to end, run after run") {
    const TemporaryFolder folder;
    Controller system{plan_text(spread_chain, registry()), {.output = folder.path()}};
    system.configure();
    for (int run = 0; run < 2; ++run) {
        system.start();
        REQUIRE(system.wait(std::chrono::seconds{60}));
        const Value report = system.report();
        REQUIRE(report.at("problems").dump() == "[]");
        const auto count = [&](const char* module, const char* counter) {
            return report.at("modules").at(module).at("counters").at(counter).as_integer<std::uint64_t>();
        };
        CHECK(count("trigger", "decisions") >= 29);
        CHECK(count("builder-0", "events") + count("builder-1", "events") == count("trigger", "decisions"));
        CHECK(report.at("crossings").at("wib-to-left").at("received").as_number() == 600);
        const Value& link = report.at("links").as_list().at(1);
        CHECK(link.dump() == R"({"from": "wib", "to": "buffer-0", "written": 1200, "read": 600, "skipped": 600})");
    }
}

TEST_CASE("an embedded system refuses a host that is another machine") {
    const Plan plan = plan_text(
        R"({"hosts": {"far": {"ssh": "far"}}, "modules": {"gen": {"type": "emulator", "host": "far"}}})", registry());
    CHECK_THROWS_WITH(Controller{plan}, Contains("Use `daq up`"));
}

}  // namespace
}  // namespace daqling::test
