// The bottleneck and the alarms, judged from made-up snapshots at made-up times.

#include "daqling_core/control/alarm_rules.hpp"
#include "daqling_core/control/built_in_alarms.hpp"
#include "test/unit/fixtures.hpp"

namespace daqling::test {
namespace {

Plan plan_with_alarms(const std::string& alarms) {
    return plan_text(R"({"modules": {
        "wib": {"type": "emulator", "settings": {"format": "wibeth"}},
        "tpg": {"type": "tpg", "inputs": ["wib"]},
        "trigger": {"type": "multiplicity_trigger", "inputs": ["tpg"]},
        "buffer": {"type": "latency_buffer", "inputs": ["wib", "trigger"]},
        "disk": {"type": "recorder", "inputs": ["buffer"], "replicas": 2},
        "off": {"type": "checker", "inputs": ["wib"], "enabled": false}},
        "alarms": )" + alarms +
                         "}",
                     registry());
}

/// A run in which all keep up, until a test says otherwise.
class Shift {
public:
    explicit Shift(const std::string& alarms = "{}") : plan_{plan_with_alarms(alarms)}, built_in_{plan_} {
        for (const auto& rule : plan_.alarms.rules) {
            rules_.emplace_back(rule, plan_);
        }
        for (const auto& planned : plan_.modules) {
            modules_.push_back({.phase = Phase::running, .activity = Activity::waiting_for_input, .has_run = true});
            for (const auto& input : planned.spec.inputs) {
                modules_.back().inputs.emplace_back();
                links_.push_back({.from = index_of(input.from), .to = modules_.size() - 1});
            }
        }
        module("wib").activity = Activity::working;
    }

    ModuleSnapshot& module(const std::string& name) { return modules_[index_of(name)]; }

    LinkLoad& link(const std::string& from, const std::string& to) {
        return *std::ranges::find_if(
            links_, [&](const LinkLoad& each) { return each.from == index_of(from) && each.to == index_of(to); });
    }

    void set(const std::string& name, const std::string& counter, std::uint64_t value, Effect effect = Effect::none) {
        std::erase_if(module(name).counters, [&](const auto& each) { return each.name == counter; });
        module(name).counters.push_back({counter, value, effect});
    }

    void look_away(double seconds) { now_ += from_seconds(seconds); }

    /// In looks that are 100 ms apart.
    void pass(double seconds) {
        for (long look = 0; look < std::lround(seconds * 10); ++look) {
            now_ += std::chrono::milliseconds{100};
            for (std::size_t index = 0; index < modules_.size(); ++index) {
                modules_[index].naps += plan_.modules[index].spec.name == frozen ? 0 : 1;
            }
            set("wib", "records_out", module("wib").count("records_out") + records_per_look);
            flow_.observe(modules_, links_, now_);
            built_in_.judge({modules_, flow_, now_, is_flowing}, book);
            for (auto& rule : rules_) {
                rule.judge(modules_, is_flowing, now_, book);
            }
        }
    }

    [[nodiscard]] std::string bottleneck() const {
        const auto found = flow_.bottleneck();
        return found ? plan_.modules[*found].spec.name : "";
    }

    /// Such as "wib: loss x2; disk: full x1 cleared; ".
    [[nodiscard]] std::string alarms() const {
        std::string text;
        for (const auto& alarm : book.all()) {
            text +=
                fmt::format("{}: {} x{}{}; ", alarm.module, alarm.name, alarm.times, alarm.active ? "" : " cleared");
        }
        return text;
    }

    AlarmBook book;
    std::string frozen;
    std::uint64_t records_per_look = 100;
    bool is_flowing = true;

private:
    [[nodiscard]] std::size_t index_of(const std::string& name) const {
        const auto is_it = [&](const PlannedModule& each) { return each.spec.name == name; };
        return static_cast<std::size_t>(std::ranges::find_if(plan_.modules, is_it) - plan_.modules.begin());
    }

    Plan plan_;
    BuiltInAlarms built_in_;
    std::vector<RuleJudge> rules_;
    FlowWatch flow_;
    std::vector<ModuleSnapshot> modules_;
    std::vector<LinkLoad> links_;
    Clock::time_point now_;
};

}  // namespace

TEST_CASE("A ring that a busy buffer keeps full on purpose is neither a bottleneck nor an alarm", "[alarms]") {
    Shift shift;
    shift.link("wib", "buffer").fill = 0.88;
    shift.module("buffer").activity = Activity::working;
    shift.pass(20);
    CHECK(shift.bottleneck().empty());
    CHECK(shift.alarms().empty());
}

TEST_CASE("The bottleneck is whom the holder of a full ring waits for", "[alarms]") {
    Shift shift;
    shift.module("wib").activity = Activity::waiting_for_space;
    shift.link("wib", "buffer").fill = 0.9;
    shift.module("trigger").activity = Activity::working;
    shift.link("tpg", "trigger").written = 5;
    SECTION("though the holder seems to work, as it waits with a timeout") {
        shift.module("buffer").activity = Activity::working;
    }
    SECTION("while the holder sleeps") {}
    shift.pass(0.2);
    CHECK(shift.bottleneck().empty());
    shift.pass(5);
    CHECK(shift.bottleneck() == "trigger");
    CHECK(shift.alarms() == "wib: ring nearly full x1; ");

    shift.module("wib").activity = Activity::working;
    shift.link("tpg", "trigger").read = 5;
    shift.pass(3);
    CHECK(shift.bottleneck().empty());
    CHECK(shift.alarms() == "wib: ring nearly full x1 cleared; ");
}

TEST_CASE("A frozen module is the bottleneck whatever it was last seen to do", "[alarms]") {
    Shift shift;
    shift.frozen = GENERATE("wib", "tpg", "disk-1");
    shift.module(shift.frozen).activity =
        GENERATE(Activity::working, Activity::waiting_for_input, Activity::waiting_for_space);
    shift.pass(2);
    CHECK(shift.bottleneck() == shift.frozen);
    shift.pass(4);
    CHECK(shift.alarms() == shift.frozen + ": stuck module x1; ");
}

TEST_CASE("Loss is one alarm while it lasts, and a packet out of order is none", "[alarms]") {
    Shift shift;
    auto& lost = shift.module("wib").sources[0].lost;
    lost = 1;
    shift.pass(0.2);
    lost = 0;
    shift.pass(2);
    CHECK(shift.alarms().empty());
    for (lost = 1; lost < 10; ++lost) {
        shift.pass(2);
    }
    CHECK(shift.alarms() == "wib: loss x1; ");
    CHECK(shift.book.all().at(0).text == "data are being lost. So far: 9 lost");
    shift.pass(6);
    CHECK(shift.alarms() == "wib: loss x1 cleared; ");
    shift.set("wib", "dropped", 1, Effect::loss);
    shift.pass(0.1);
    CHECK(shift.alarms() == "wib: loss x2; ");
}

TEST_CASE("A source is silent unless it is paused, held back or says so itself", "[alarms]") {
    Shift shift;
    shift.pass(1);
    shift.records_per_look = 0;
    SECTION("silent") {
        shift.pass(6);
        CHECK(shift.alarms() == "wib: silent source x1; ");
        shift.records_per_look = 1;
        shift.pass(0.1);
        CHECK(shift.alarms() == "wib: silent source x1 cleared; ");
        return;
    }
    SECTION("paused") { shift.is_flowing = false; }
    SECTION("held back") { shift.module("wib").activity = Activity::waiting_for_space; }
    SECTION("with its own alarm") { shift.module("wib").alarms.push_back({.name = "no data", .active = true}); }
    shift.pass(10);
    CHECK(shift.alarms().empty());
}

TEST_CASE("A source that sends in bursts is silent only when it misses ten", "[alarms]") {
    Shift shift;
    const bool are_of_many_sources = GENERATE(false, true);
    for (SourceId id = 0; id < (are_of_many_sources ? 100 : 1); ++id) {
        shift.module("wib").sources[id] = {};
    }
    for (int burst = 0; burst < 12; ++burst) {
        shift.records_per_look = 100;
        shift.pass(0.1);
        shift.records_per_look = 0;
        shift.pass(10);
    }
    // Nothing tells the first gap after a hundred records of one source from an outage.
    CHECK(shift.alarms() == (are_of_many_sources ? "" : "wib: silent source x1 cleared; "));
    shift.pass(100);
    CHECK(shift.book.is_active({"wib", alarm_name::silent_source}));
}

TEST_CASE("Nobody is stuck or silent for the time that the whole machine stood still", "[alarms]") {
    Shift shift;
    shift.pass(2);
    shift.frozen = "tpg";
    shift.records_per_look = 0;
    shift.look_away(60);
    shift.pass(0.1);
    CHECK(shift.bottleneck().empty());
    CHECK(shift.alarms().empty());
}

TEST_CASE("A disk is nearly full ten minutes before it is full", "[alarms]") {
    Shift shift;
    shift.set("disk-0", "room_bytes", 1U << 30U);
    for (const auto& [seconds, alarms] : {std::pair{700U, ""},
                                          {500U, "disk-0: disk nearly full x1; "},
                                          {700U, "disk-0: disk nearly full x1; "},
                                          {9000U, "disk-0: disk nearly full x1 cleared; "}}) {
        shift.set("disk-0", "seconds_until_full", seconds);
        shift.pass(4);
        CHECK(shift.alarms() == alarms);
    }
}

TEST_CASE("A rule on a rate waits for its time, and judges no pause", "[alarms]") {
    Shift shift{R"({"rules": {"slow": {"rate": "wib.records_out", "below": "0.5kHz", "above": 2000, "for": "3s"}}})"};
    shift.pass(5);
    shift.records_per_look = 10;
    shift.pass(2);
    shift.is_flowing = false;
    shift.pass(10);
    shift.is_flowing = true;
    shift.pass(3);
    CHECK(shift.alarms().empty());
    shift.pass(20);
    CHECK(shift.alarms() == "wib: slow x1; ");
    CHECK(shift.book.all().at(0).text == "slow: records_out is 100/s, below 500/s for 3 s");
    shift.records_per_look = 100;
    shift.pass(3);
    CHECK(shift.alarms() == "wib: slow x1 cleared; ");
    shift.records_per_look = 300;
    shift.pass(5);
    CHECK(shift.alarms() == "wib: slow x2; ");
}

TEST_CASE("A rule on a farm takes the sum, and says so while its counter does not exist", "[alarms]") {
    Shift shift{R"({"rules": {"big": {"value": "disk.file_bytes", "above": "1kB"},
                              "left_out": {"value": "off.corrupt", "above": 0}}})"};
    shift.pass(0.1);
    CHECK(shift.alarms() == "disk: unknown counter big x1; ");
    shift.set("disk-0", "file_bytes", 600);
    shift.set("disk-1", "file_bytes", 600);
    shift.pass(0.1);
    CHECK(shift.alarms() == "disk: unknown counter big x1 cleared; disk: big x1; ");
}

TEST_CASE("Faults in alarms are told with their lines, and without a webhook's URL", "[alarms]") {
    const auto [alarms, message] = GENERATE(table<std::string, std::string>({
        {R"([])", R"(topology:8: "alarms" must be an object)"},
        {R"({"rule": {}})", R"(Did you mean "rules"?)"},
        {R"({"rules": {"r": {"value": "wbi.lost", "above": 0}}})", R"(topology:8: rule "r": "value" names "wbi")"},
        {R"({"rules": {"r": {"value": "wib", "above": 0}}})", "MODULE.COUNTER"},
        {R"({"rules": {"r": {"value": "wib.lost"}}})", R"(needs "above", "below" or both)"},
        {R"({"rules": {"r": {"value": "wib.lost", "above": 1, "below": 2}}})", "would always hold"},
        {R"({"rules": {"r": {"rate": "wib.lost", "above": "max"}}})", "must be a number"},
        {R"({"rules": {"loss": {"value": "wib.lost", "above": 1}}})", "built-in"},
        {R"({"actions": {"a": {"command": "echo $X"}}})", "must be a list of a program and its arguments"},
        {R"({"actions": {"a": {"command": ["./no-such-horn"]}}})", "not a file that can be executed"},
        {R"({"actions": {"a": {"command": ["true"], "alarms": ["dead proces"]}}})", R"(Did you mean "dead process"?)"},
        {R"({"actions": {"a": {"webhook": "file:///SECRET"}}})", "http:// or https://"},
        {R"({"actions": {"a": "https://127.0.0.1/SECRET"}})", "must be an object"},
    }));
    CHECK_THROWS_WITH(plan_with_alarms(alarms), Contains(message) && !Contains("SECRET"));
}

TEST_CASE("An action for a built-in alarm also hears a module that says the same", "[alarms]") {
    const Plan plan = plan_with_alarms(R"({"actions": {
        "a": {"webhook": "http://me:SECRET@127.0.0.1/SECRET", "alarms": ["silent source", "write*"], "modules": "disk"},
        "for nobody": {"command": ["true"], "modules": ["off"]}}})");
    REQUIRE(plan.alarms.actions.size() == 1);
    const AlarmAction& action = plan.alarms.actions.front();
    CHECK(action.is_for("disk-1", "silent source 7"));
    CHECK(action.is_for("disk-1", "write error in directory 0"));
    CHECK_FALSE(action.is_for("disk-1", "loss"));
    CHECK_FALSE(action.is_for("disk2", "no data"));
    CHECK_THAT(plan.topology.dump() + action.without_secrets(action.webhook), !Contains("SECRET"));
}

}  // namespace daqling::test
