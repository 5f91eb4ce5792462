#include <deque>
#include <set>

#include "daqling_core/control/report.hpp"
#include "daqling_core/topology/plan.hpp"
#include "daqling_core/topology/sharing.hpp"
#include "test/unit/fixtures.hpp"

namespace daqling::test {
namespace {

constexpr const char* farm = R"({"modules": {
    "wib":     {"type": "emulator", "settings": {"format": "wibeth", "sources": [10, 12, 14, 16, 18]}},
    "tpg":     {"type": "tpg", "inputs": ["wib"], "replicas": 2, "cpus": [0, 1, 2, 3]},
    "trigger": {"type": "multiplicity_trigger", "inputs": ["tpg"]},
    "buffer":  {"type": "latency_buffer", "inputs": ["wib", "trigger"], "replicas": 2, "process": "buffers"},
    "builder": {"type": "event_builder", "inputs": ["buffer", "trigger"], "replicas": 4, "cpus": [4, 5]},
    "disk":    {"type": "recorder", "inputs": ["builder", "tpg"], "replicas": 2, "on_failure": "continue"}}})";

Plan plan_farm(const std::vector<std::string>& overrides = {}) { return plan_text(farm, registry(), overrides); }

const ModuleSpec& member(const Plan& plan, const char* name) {
    const auto found = std::ranges::find_if(plan.modules, [&](const auto& module) { return module.spec.name == name; });
    REQUIRE(found != plan.modules.end());
    return found->spec;
}

std::string inputs_of(const Plan& plan, const char* name) {
    return plan.describe().at("modules").at(name).at("inputs").dump();
}

/// A module's side of some rings, without a module.
class Reading {
public:
    explicit Reading(std::vector<InputSpec> inputs, std::uint64_t ring_bytes = 1U << 16U)
        : spec_{.name = "reader", .inputs = std::move(inputs)}, status_{Status::create({}, spec_)} {
        for (const auto& input : spec_.inputs) {
            const auto ring = Ring::create({}, ring_bytes, 1);
            outputs_.emplace_back(input.stream, writers_.emplace_back(ring), [](std::size_t) { throw Error{"full"}; });
            driver_.connect_input(ring, nullptr);
        }
    }

    Output& feed(std::size_t index = 0) { return outputs_[index]; }
    void end(std::size_t index = 0) { writers_[index].finish(1); }
    void wait(Duration time) { now_ += time; }
    [[nodiscard]] ModuleSnapshot status() const { return status_->snapshot(); }

    /// Reads as a `Sink` does, for up to `steps`.
    std::vector<StoredRecord> read(int steps = 100) {
        std::vector<StoredRecord> records;
        std::ranges::for_each(writers_, &RingWriter::publish);
        for (int step = 0; step < steps; ++step) {
            driver_.begin_step();
            for (auto& input : driver_.context().inputs()) {
                for (const Record* record = input.peek();
                     record != nullptr && driver_.context().is_next(input, *record); record = input.peek()) {
                    records.push_back({*record, {record->payload().begin(), record->payload().end()}});
                    input.pop(*record);
                }
            }
            driver_.end_step();
        }
        return records;
    }

private:
    ModuleSpec spec_;
    RunInfo run_{.number = 1};
    std::shared_ptr<Status> status_;
    Log log_{"reader", {}};
    Clock::time_point now_;
    Context::Driver driver_{spec_, run_, *status_, log_, [this] { return now_; }};
    std::deque<RingWriter> writers_;
    std::deque<Output> outputs_;
};

Stream events_of(std::vector<SourceId> sources) {
    Stream stream = fragments_of(std::move(sources));
    stream.content = Content::events;
    return stream;
}

void write_event(Output& output, std::uint64_t number, std::uint32_t fragments,
                 const std::vector<Missing>& missing = {}) {
    static constexpr std::array<std::byte, 64> payload{};
    output.open_event(number, 0, {{0, 1}, number});
    for (SourceId source = 0; source < fragments; ++source) {
        output.write({.source = source, .sequence = 7 * number + source}, payload);
    }
    output.close_event(number, 0, missing);
}

/// Such as "(0ff)f": event 0 with two fragments, and one outside it.
std::string sketch(const std::vector<StoredRecord>& records) {
    std::string text;
    for (const auto& record : records) {
        if (record.kind == Kind::event_open) {
            text += fmt::format("({}", record.sequence);
        } else {
            text += record.kind == Kind::event_close ? ")" : "f";
        }
    }
    return text;
}

}  // namespace

TEST_CASE("Replicas get sources and cores in turn and describe only their own", "[farm]") {
    const Plan plan = plan_farm();
    CHECK(member(plan, "tpg-0").output.value_or(Stream{}).sources() == std::vector<SourceId>{10, 14, 18});
    CHECK(member(plan, "buffer-1").output.value_or(Stream{}).sources() == std::vector<SourceId>{12, 16});
    CHECK(member(plan, "tpg-1").cpus == std::vector<std::uint32_t>{2, 3});
    CHECK(member(plan, "builder-3").cpus == std::vector<std::uint32_t>{5});
    CHECK(member(plan, "buffer-1").inputs.at(1).share.rule == Share::Rule::all);
    CHECK(member(plan, "builder-1").inputs.at(2).share.rule == Share::Rule::by_number);
    CHECK(plan.processes.size() == 11);
    CHECK(member(plan, "wib").ring_bytes ==
          member(plan_farm({"tpg.replicas=1", "buffer.replicas=1"}), "wib").ring_bytes);
}

TEST_CASE("Replicas are paired where their rules agree", "[farm]") {
    const Plan paired = plan_farm();
    CHECK(inputs_of(paired, "disk-1") == R"(["builder-1", "builder-3", "tpg-1"])");
    for (const auto& input : member(paired, "disk-1").inputs) {
        CHECK(input.share.rule == Share::Rule::all);
        CHECK(input.replica_of == (input.from == "tpg-1" ? "" : "builder"));
    }
    CHECK(inputs_of(plan_farm({"builder.replicas=3"}), "disk-1") ==
          R"(["builder-0", "builder-1", "builder-2", "tpg-1"])");
    CHECK(inputs_of(plan_farm({R"(trigger.inputs=[{"from": "tpg", "sources": [12]}])"}), "trigger") == R"(["tpg-1"])");
}

TEST_CASE("A farm's resolved topology keeps the user's names and gives the same plan again", "[farm]") {
    const Plan plan = plan_farm({R"(wib.depends_on=["disk"])"});
    CHECK(plan.topology.at("modules").at("builder").at("replicas").as_integer<int>() == 4);
    const Plan again = plan_text(plan.topology.dump(), registry());
    CHECK(again.describe().dump() == plan.describe().dump());
    CHECK(again.modules.back().on_failure == OnFailure::go_on);
    for (const auto& module : plan.modules) {
        CHECK(ModuleSpec::read(module.spec.write()).write().dump() == module.spec.write().dump());
    }
}

TEST_CASE("Modules of one process must agree on what a failure means", "[farm]") {
    CHECK_THROWS_WITH(plan_farm({"disk.process=buffers", "buffer.on_failure=stop"}),
                      Contains(R"(need the same "on_failure")"));
}

TEST_CASE("Every source has one replica whether it is known or learned", "[farm]") {
    Dice dice{1};
    for (int round = 0; round < 40; ++round) {
        std::set<SourceId> known;
        for (auto left = dice.below(6); left > 0; --left) {
            known.insert(static_cast<SourceId>(100'000 + 2 * dice.below(40)));
        }
        Link link{{.stream = fragments_of({known.begin(), known.end()}), .cursor = 0}};
        link.input.stream.learns_sources = true;
        std::multiset<SourceId> taken;
        for (const auto& links : share_out({link}, static_cast<std::uint32_t>(2 + dice.below(4)))) {
            Reading reading{{links.at(0).input}};
            for (SourceId source = 100'000; source < 100'080; source += 2) {
                reading.feed().write({.source = source}, {});
            }
            const auto records = reading.read(2);
            CHECK(records.size() >= 3);
            CHECK(reading.status().inputs.at(0).skipped == 40 - records.size());
            std::ranges::transform(records, std::inserter(taken, taken.end()), &Header::source);
        }
        CHECK(taken.size() == 40);
        CHECK(std::ranges::adjacent_find(taken) == taken.end());
    }
}

TEST_CASE("A replica gets whole events by number and a share of what lies between them", "[farm]") {
    const auto read_by = [](std::uint32_t index) {
        Reading reading{{{.stream = events_of({0, 1}), .cursor = 0, .share = {Share::Rule::by_number, {index, 2}}}}};
        write_event(reading.feed(), 0, 2);
        reading.feed().write({.flags = flag::late, .sequence = 5}, {});
        write_event(reading.feed(), 1, 2);
        write_event(reading.feed(), 2, 1);
        return sketch(reading.read());
    };
    CHECK(read_by(0) == "(0ff)(2f)");
    CHECK(read_by(1) == "f(1ff)");
}

TEST_CASE("A report fails if the replicas together did not read every record once", "[farm]") {
    const Plan plan = plan_text(R"({"modules": {"gen": {"type": "emulator", "settings": {"sources": 2}},
                                   "disk": {"type": "recorder", "inputs": ["gen"], "replicas": 2}}})",
                                registry());
    const auto status_with = [&](std::uint64_t read) {
        const std::array modules{ModuleSnapshot{.phase = Phase::finished, .counters = {{"records_out", 10}}},
                                 ModuleSnapshot{.phase = Phase::finished, .inputs = {{6, 4}}},
                                 ModuleSnapshot{.phase = Phase::finished, .inputs = {{read, 10 - read}}}};
        return make_report(plan, {}, modules).at("status").as_text();
    };
    CHECK(status_with(4) == "clean");
    CHECK(status_with(3) == "failed");
    CHECK(status_with(5) == "failed");
}

TEST_CASE("An input that picks sources of events is told only of those that it misses", "[farm]") {
    Reading reading{{{.stream = events_of({1, 2}), .cursor = 0, .sources = {1, 2}}}};
    write_event(reading.feed(), 0, 3, {{3, Absence::lost}});
    write_event(reading.feed(), 1, 2, {{2, Absence::ended}, {3, Absence::lost}});
    const auto records = reading.read();
    REQUIRE(sketch(records) == "(0ff)(1f)");
    CHECK(records[3].flags == 0);
    CHECK(records[3].payload.empty());
    CHECK(records[6].flags == (flag::incomplete | flag::cut));
    CHECK(records[6].items<Missing>() == std::vector<Missing>{{2, Absence::ended}});
}

TEST_CASE("A sampler gets only whole events and counts the rest", "[farm]") {
    Dice dice{2};
    Reading reading{{{.stream = events_of({})}}, page_bytes};
    std::vector<StoredRecord> records;
    std::vector<std::uint64_t> sizes;
    std::uint64_t written = 0;
    const auto read = [&](int steps) { std::ranges::move(reading.read(steps), std::back_inserter(records)); };
    for (std::uint64_t number = 0; number < 300; ++number) {
        reading.feed().open_event(number, 0, {});
        sizes.push_back(dice.below(60));
        for (std::uint64_t left = sizes.back(); left > 0; --left, ++written) {
            reading.feed().write({.sequence = number}, std::array<std::byte, 64>{});
            read(dice.one_in(25) ? 1 : 0);
        }
        reading.feed().close_event(number, 0, {});
    }
    reading.feed().open_event(300, 0, {});
    reading.feed().write({}, {});
    reading.end();
    read(3);

    std::string whole;
    std::size_t events = 0;
    for (const auto& record : records) {
        if (record.kind == Kind::event_open) {
            whole += fmt::format("({}{})", record.sequence, std::string(sizes.at(record.sequence), 'f'));
            ++events;
        }
    }
    CHECK(sketch(records) == whole);
    CHECK((events > 30 && events < 270));
    CHECK(reading.status().inputs.at(0).read + reading.status().inputs.at(0).skipped == written + 1);
}

TEST_CASE("The events of a farm are joined whole and by number", "[farm]") {
    const InputSpec lane{.stream = events_of({0}), .cursor = 0, .replica_of = "builder"};
    Reading reading{{lane, lane}};
    write_event(reading.feed(1), 1, 1);
    CHECK(reading.read().empty());
    reading.feed(0).open_event(0, 0, {});
    CHECK(sketch(reading.read()) == "(0");
    reading.feed(0).close_event(0, 0, {});
    write_event(reading.feed(1), 3, 1);
    write_event(reading.feed(1), 5, 1);
    CHECK(sketch(reading.read()) == ")(1f)");

    SECTION("a replica that skips a number is no obstacle") {
        write_event(reading.feed(0), 4, 1);
        CHECK(sketch(reading.read()) == "(3f)(4f)(5f)");
        CHECK(reading.status().notes.empty());
    }
    SECTION("one that says nothing is waited for only a while") {
        reading.wait(std::chrono::seconds{1});
        CHECK(sketch(reading.read()) == "(3f)(5f)");
        write_event(reading.feed(0), 2, 1);
        CHECK(sketch(reading.read()) == "(2f)");
        CHECK(reading.status().notes.at(0).effect == Effect::irreproducible);
    }
}

TEST_CASE("A filter judges whole events even if they are larger than its ring", "[farm]") {
    TestBench bench{registry().at("event_sieve"), R"({"factor": 2})", {events_of({0})}};
    const std::uint32_t large = 50'000;
    write_event(bench.input(), 0, 2, {{5, Absence::lost}});
    write_event(bench.input(), 1, 3);
    bench.input().write({.flags = flag::late}, {});
    write_event(bench.input(), 2, large);
    bench.input().open_event(4, 0, {});
    REQUIRE(large * record_stride(64) > bench.input().ring_bytes());
    bench.finish();
    CHECK((sketch(bench.records()) == "(0ff)f(2" + std::string(large, 'f') + ")"));
    const auto status = bench.status();
    CHECK(Numbers{status.count("accepted"), status.count("rejected"), status.count("torn"), status.count("incomplete"),
                  status.count("fragments")} == Numbers{2, 1, 1, 1, large + 5});
}

}  // namespace daqling::test
