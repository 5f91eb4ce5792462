// Nodes and their controller, on threads, so that the sanitizers see both sides of everything that they share.

#include "daqling_core/control/controller.hpp"

#include <netinet/in.h>

#include "daqling_core/control/run_folder.hpp"
#include "test/unit/fixtures.hpp"

namespace daqling::test {
namespace {

class EmbeddedSystem : public TemporaryFolder, public Controller {
public:
    explicit EmbeddedSystem(const std::string& modules)
        : Controller{plan_text(R"({"modules": {)" + modules + "}}", registry()), {.output = path()}} {
        configure();
    }

    Value run_to_end() {
        start();
        REQUIRE(wait(std::chrono::seconds{120}));
        return report();
    }

    [[nodiscard]] std::uint64_t count(const char* module, const char* counter) const {
        return status().at("modules").at(module).at("counters").at(counter).as_integer<std::uint64_t>();
    }
};

constexpr const char* endless = R"("gen": {"type": "emulator", "settings": {"sources": 2, "rate": "2kHz"}},
                                   "disk": {"type": "recorder", "inputs": ["gen"]})";

std::string with_trouble(const char* trouble, const std::filesystem::path& while_exists = "/") {
    return fmt::format(R"("gen": {{"type": "emulator", "settings": {{"count": 1000, "rate": "max"}}, "ring": 1}},
        "bad": {{"type": "troublemaker", "inputs": ["gen"], "settings": {{"trouble": "{}", "while_exists": "{}"}}}},
        "disk": {{"type": "recorder", "inputs": ["bad"]}})",
                       trouble, while_exists.string());
}

std::array<std::uint16_t, 2> free_udp_ports() {
    std::array<std::uint16_t, 2> ports{};
    std::vector<File> probes;
    for (auto& port : ports) {
        const File& probe = probes.emplace_back(File::adopt(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), "probe"));
        sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
        socklen_t size = sizeof address;
        REQUIRE(::bind(probe.descriptor(), reinterpret_cast<sockaddr*>(&address), size) == 0);
        REQUIRE(::getsockname(probe.descriptor(), reinterpret_cast<sockaddr*>(&address), &size) == 0);
        port = ntohs(address.sin_port);
    }
    return ports;
}

std::ptrdiff_t entries_in(const char* folder) { return std::distance(std::filesystem::directory_iterator{folder}, {}); }

}  // namespace

TEST_CASE("Hit finders with workers and in a live reader's workers agree", "[node]") {
    const auto ports = free_udp_ports();
    EmbeddedSystem system{fmt::format(R"(
        "wib": {{"type": "emulator", "process": "p",
                "settings": {{"format": "wibeth", "sources": 2, "count": 8, "rate": "max", "noise": 12}}}},
        "crew": {{"type": "tpg", "inputs": ["wib"], "process": "p", "settings": {{"workers": 2}}}},
        "within": {{"type": "tpg", "inputs": ["wib"], "inline": true}},
        "one": {{"type": "udp_sender", "inputs": [{{"from": "wib", "sources": [0]}}], "settings": {{"port": {0}}}}},
        "two": {{"type": "udp_sender", "inputs": [{{"from": "wib", "sources": [1]}}], "settings": {{"port": {1}}}}},
        "rx": {{"type": "udp_reader", "process": "q", "settings": {{"port": [{0}, {1}], "workers": 2, "format": "wibeth", "sources": 2}}}},
        "tpg": {{"type": "tpg", "inputs": ["rx"], "inline": true}},
        "disk": {{"type": "recorder", "inputs": ["tpg", "rx"], "process": "q"}})",
                                      ports[0], ports[1])};
    for (int run = 1; run <= 2; ++run) {
        CHECK(system.run_to_end().at("problems").dump() == "[]");
        CHECK(system.count("crew", "hits") > 100);
        CHECK(system.count("within", "hits") == system.count("crew", "hits"));
        CHECK(system.count("tpg", "hits") == system.count("crew", "hits"));
    }
}

TEST_CASE("A whole chain in one node gives the same result in each run", "[node]") {
    EmbeddedSystem system{R"(
        "wib": {"type": "emulator", "process": "p", "ring": 1,
                "settings": {"format": "wibeth", "sources": 2, "count": 400, "rate": "max", "tracks": 900}},
        "tpg": {"type": "tpg", "inputs": ["wib"], "process": "p", "ring": 1},
        "trigger": {"type": "multiplicity_trigger", "inputs": ["tpg"], "process": "p", "ring": 1},
        "buffer": {"type": "latency_buffer", "inputs": ["wib", "trigger"], "process": "p", "ring": 1},
        "builder": {"type": "event_builder", "inputs": ["buffer", "trigger"], "process": "p", "ring": 1},
        "peek": {"type": "thinner", "inputs": [{"from": "wib", "sampling": true}], "process": "p"},
        "disk": {"type": "recorder", "inputs": ["builder", "tpg", "wib"], "process": "p"})"};
    std::vector<Numbers> results;
    for (int run = 1; run <= 2; ++run) {
        const Value report = system.run_to_end();
        CHECK(report.at("problems").dump() == "[]");
        CHECK(report.at("run").as_integer<int>() == run);
        results.push_back(
            {system.count("builder", "events"), system.count("tpg", "hits"), system.count("disk", "bytes_in")});
    }
    CHECK(results[0].front() > 3);
    CHECK(results[0] == results[1]);
}

TEST_CASE("The state machine refuses what the state does not allow", "[node]") {
    EmbeddedSystem system{endless};
    CHECK(system.state() == State::ready);
    CHECK_THROWS_WITH(system.pause(), Contains("cannot pause in the state ready"));
    CHECK_THROWS_WITH(system.configure(), Contains("cannot configure"));
    system.start();
    CHECK_THROWS_WITH(system.start(), Contains("cannot start in the state running"));
    CHECK_THROWS_WITH(system.resume(), Contains("cannot resume"));
    system.stop();
    CHECK(system.state() == State::ready);
}

TEST_CASE("A pause holds the sources and loses nothing", "[node]") {
    EmbeddedSystem system{endless};
    system.start();
    REQUIRE(eventually([&] { return system.count("disk", "records_in") > 10; }));
    system.pause();
    CHECK(system.status().at("modules").at("gen").at("state").is("paused"));
    // The source may be inside a step. Once a while has passed without a record, a longer one must too.
    std::uint64_t before = 0;
    REQUIRE(eventually([&] {
        before = system.count("gen", "records_out");
        return !system.wait(std::chrono::milliseconds{100}) && system.count("gen", "records_out") == before;
    }));
    CHECK_FALSE(system.wait(std::chrono::milliseconds{300}));
    CHECK(system.count("gen", "records_out") == before);
    system.resume();
    REQUIRE(eventually([&] { return system.count("disk", "records_in") > before; }));
    system.pause();
    system.stop();
    CHECK(system.report().at("status").is("clean"));
}

TEST_CASE("Many runs leave descriptors and threads as they were", "[node]") {
    EmbeddedSystem system{endless};
    const auto cycle = [&] {
        system.start();
        system.stop();
        REQUIRE(system.report().at("status").is("clean"));
    };
    cycle();
    const auto descriptors = entries_in("/proc/self/fd");
    const auto threads = entries_in("/proc/self/task");
    for (int run = 0; run < 50; ++run) {
        cycle();
    }
    CHECK(entries_in("/proc/self/fd") == descriptors);
    CHECK(eventually([&] { return entries_in("/proc/self/task") <= threads; }));
}

TEST_CASE("A failed start rolls back and a retry works", "[node]") {
    const TemporaryFolder folder;
    const auto fault = folder.write("fault", "");
    EmbeddedSystem system{with_trouble("throw_in_start", fault)};
    CHECK_THROWS_WITH(system.start(), "bad: the high voltage is off");
    CHECK(system.state() == State::ready);
    CHECK(system.report().at("status").is("failed"));
    CHECK(system.count("gen", "records_out") == 0);
    CHECK(exists(system.run_folder() / "disk.0000.daq"));
    std::filesystem::remove(fault);
    CHECK(system.run_to_end().at("status").is("clean"));
    CHECK(system.count("disk", "records_in") == 1000);
}

TEST_CASE("An exception in a run ends it in good order with what was taken", "[node]") {
    EmbeddedSystem system{with_trouble("throw")};
    const Value report = system.run_to_end();
    CHECK(report.at("status").is("failed"));
    CHECK(report.at("problems").as_list().front().is("bad: packet 100 is cursed"));
    CHECK_FALSE(report.at("reproducible").as_bool());
    CHECK(system.count("disk", "records_in") == 100);
    CHECK(system.state() == State::ready);
}

TEST_CASE("A graph in which every module waits fails and names the ring", "[node]") {
    EmbeddedSystem system{with_trouble("hoard")};
    CHECK_THAT(system.run_to_end().at("problems").as_list().front().as_text(),
               Contains("gen: its ring of") && Contains(R"("bad" holds it, and every module waits)"));
    CHECK(exists(system.run_folder() / "disk.0000.daq"));
}

TEST_CASE("A report whose counts do not balance is never clean", "[node]") {
    const Plan plan = plan_text(std::string{R"({"modules": {)"} + endless + "}}", registry());
    const auto status_with = [&](std::uint64_t received, std::uint64_t read) {
        const std::array modules{
            ModuleSnapshot{.phase = Phase::finished, .counters = {{"records_out", 10}}, .sources = {{0, {received}}}},
            ModuleSnapshot{.phase = Phase::finished, .inputs = {{read, 0}}}};
        return make_report(plan, {}, modules).at("status").as_text();
    };
    CHECK(status_with(10, 10) == "clean");
    CHECK(status_with(10, 9) == "failed");
    CHECK(status_with(10, 11) == "failed");
    CHECK(status_with(11, 10) == "failed");
}

TEST_CASE("What was read from a producer that never finished counts as written", "[node]") {
    const Plan plan = plan_text(std::string{R"({"modules": {)"} + endless + "}}", registry());
    const std::array modules{
        ModuleSnapshot{.phase = GENERATE(Phase::running, Phase::failed), .counters = {{"records_out", 10}}},
        ModuleSnapshot{.phase = Phase::finished, .inputs = {{11, 0}}}};
    const Value report = make_report(plan, {.failures = {"gen: did not stop"}}, modules);
    CHECK(report.at("links").as_list().front().at("written").as_number() == 11);
    CHECK_THAT(report.at("problems").dump(), !Contains("do not balance"));
}

TEST_CASE("A run's number is not used again when its folder or the bookkeeping is gone", "[node]") {
    const TemporaryFolder folder;
    const auto next = [&] { return create_run_folder(folder.path(), Value::object()); };
    CHECK(next().number == 1);
    std::filesystem::remove_all(next().folder);
    CHECK(next().number == 3);
    (void)folder.write(".last_run", "");
    CHECK(next().folder.filename() == "run000004");
}

TEST_CASE("A dead system's workspace is swept up and a live one's is not", "[node]") {
    const TemporaryFolder folder;
    const auto live = Workspace::create(folder.path());
    const auto dead = folder.write("daqling-abcdef/daqling.lock", "garbage").parent_path();
    const auto foreign = folder.write("daqling-thesis/draft.tex", "");
    std::filesystem::path own;
    {
        const auto workspace = Workspace::create(folder.path());
        own = workspace.folder();
    }
    CHECK(exists(live.folder()));
    CHECK(exists(foreign));
    CHECK_FALSE(exists(dead));
    CHECK_FALSE(exists(own));
}

}  // namespace daqling::test
