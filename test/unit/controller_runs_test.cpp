// Limits, series of runs, and changes between runs.

#include "daqling_core/config/json.hpp"
#include "daqling_core/control/controller.hpp"
#include "test/unit/fixtures.hpp"

namespace daqling::test {
namespace {

Plan plan_of_a_recording(const std::vector<std::string>& overrides = {}) {
    return plan_text(R"({"modules": {
        "gen": {"type": "emulator", "settings": {"rate": "5kHz", "size": 1000}},
        "thin": {"type": "thinner", "inputs": ["gen"], "settings": {"factor": 1}},
        "disk": {"type": "recorder", "inputs": ["thin"]}}})",
                     registry(), overrides);
}

class RecordingSystem : public TemporaryFolder, public Controller {
public:
    explicit RecordingSystem(const std::vector<std::string>& overrides = {})
        : Controller{plan_of_a_recording(overrides), {.output = path()}} {
        configure();
    }

    Value await_report() {
        REQUIRE(wait(std::chrono::seconds{120}));
        return report();
    }

    std::uint64_t records_of_a_run() {
        start();
        return await_report().at("modules").at("disk").at("counters").at("recorded").as_integer<std::uint64_t>();
    }
};

RunLimits limits_from(const char* text) { return RunLimits::read(parse_json(text)); }

}  // namespace

TEST_CASE("Limits take units, and say what is wrong with them", "[control]") {
    CHECK(limits_from(R"({"duration": "2min", "events": "1e6", "bytes": "1 KiB", "runs": null})").write().dump() ==
          RunLimits{std::chrono::minutes{2}, 1'000'000, 1024, std::nullopt}.write().dump());
    CHECK(limits_from("{}").runs == 1U);
    CHECK_THROWS_WITH(
        limits_from(R"({"events": "many", "runs": 0, "byts": 1})"),
        Contains("events must be a whole number") && Contains("runs must be") && Contains(R"(Did you mean "bytes")"));
    CHECK_THROWS_WITH(RunLimits{.events = 1}.check(plan_of_a_recording({"disk.enabled=false"})),
                      Contains("has no recorder"));
}

TEST_CASE("Events are those of the recorder that has most, with its replicas, and bytes those of all", "[control]") {
    const Plan plan = plan_text(R"({"modules": {
        "gen": {"type": "emulator"},
        "builder": {"type": "event_builder", "inputs": ["gen"]},
        "raw": {"type": "recorder", "inputs": ["gen"]},
        "copy": {"type": "recorder", "inputs": ["builder"]},
        "farm": {"type": "recorder", "inputs": ["builder"], "replicas": 2}}})",
                                registry());
    const std::map<std::string, std::uint64_t> events{{"raw", 900}, {"copy", 6}, {"farm-0", 4}, {"farm-1", 3}};
    std::vector<ModuleSnapshot> modules;
    for (const auto& module : plan.modules) {
        auto& snapshot = modules.emplace_back();
        if (const auto found = events.find(module.spec.name); found != events.end()) {
            snapshot.counters = {{"file_events", found->second}, {"file_bytes", 100}};
        }
    }
    const auto progress = RunProgress::measure(plan, modules, {});
    CHECK(progress.events == 7);
    CHECK(progress.bytes == 400);
    CHECK(RunLimits{.events = 7}.reached_by(progress) == "it reached 7 events");
    CHECK_FALSE(RunLimits{.events = 8, .bytes = 401}.reached_by(progress));
}

TEST_CASE("A run's time leaves its pauses out", "[control]") {
    const auto at = [](int second) { return Clock::time_point{std::chrono::seconds{second}}; };
    Stopwatch watch;
    watch.go(at(10));
    watch.hold(at(13));
    watch.hold(at(15));
    CHECK(watch.elapsed(at(20)) == std::chrono::seconds{3});
    watch.go(at(20));
    CHECK(watch.elapsed(at(22)) == std::chrono::seconds{5});
}

TEST_CASE("A series has as many runs as were asked for, and ends early at a stop", "[control]") {
    RecordingSystem system;
    system.start({.events = 50, .runs = 3});
    CHECK_FALSE(system.start_next());
    for (int run = 1; run <= 3; ++run) {
        const Value report = system.await_report();
        CHECK(report.at("ended_by").is("limit"));
        CHECK(report.at("ended_because").is("it reached 50 events"));
        CHECK(report.at("modules").at("disk").at("counters").at("recorded").as_integer<int>() >= 50);
        if (run == 1) {
            CHECK_THROWS_WITH(system.start(), Contains("the next run of a series is due"));
        }
        CHECK(system.start_next() == (run < 3));
    }
    system.start({.duration = std::chrono::milliseconds{1}, .runs = std::nullopt});
    CHECK(system.await_report().at("ended_because").is("its time was up"));
    CHECK(system.start_next());
    system.stop();
    CHECK_FALSE(system.start_next());
}

TEST_CASE("No run follows one that has failed", "[control]") {
    RecordingSystem system{{"thin.type=troublemaker", R"(thin.settings={"trouble": "throw"})"}};
    system.start({.runs = 2});
    CHECK(system.await_report().at("status").is("failed"));
    CHECK_FALSE(system.start_next());
}

TEST_CASE("A change keeps the nodes where it can, and makes new ones where it cannot", "[control]") {
    RecordingSystem system{{"gen.count=100"}};
    const std::jthread onlooker{[&](const std::stop_token& token) {
        while (!token.stop_requested()) {
            (void)system.status();
            (void)system.plots();
            std::this_thread::sleep_for(std::chrono::milliseconds{1});
        }
    }};

    CHECK(system.records_of_a_run() == 100);
    CHECK_FALSE(system.reconfigure(plan_of_a_recording({"gen.count=200", "thin.factor=4"})));
    CHECK(system.records_of_a_run() == 50);
    CHECK(system.reconfigure(plan_of_a_recording({"gen.count=30", "thin.enabled=false", R"(disk.inputs=["gen"])"})));
    CHECK(system.records_of_a_run() == 30);
    CHECK_FALSE(exists(system.workspace() / "thin.ring"));

    CHECK_THROWS_WITH(system.reconfigure(plan_of_a_recording({"gen.ring=15TiB"})),
                      Contains("gen: ring needs") && Contains("as it was before"));
    CHECK(system.records_of_a_run() == 30);
    CHECK(system.report().at("run").as_integer<int>() == 4);

    system.start();
    CHECK_THROWS_WITH(system.reconfigure(plan_of_a_recording()), Contains("in the state running"));
}

}  // namespace daqling::test
