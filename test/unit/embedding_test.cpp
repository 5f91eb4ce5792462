// `System`, as an application uses it.

#include <csignal>

#include "daqling_core/embedding/system.hpp"
#include "test/unit/fixtures.hpp"

namespace daqling::test {
namespace {

System embed(const TemporaryFolder& folder, const std::string& modules, Registry types = registry(),
             Duration patience = std::chrono::seconds{60}) {
    return System::from_text(R"({"modules": {)" + modules + "}}",
                             {.output = folder.path(), .modules = std::move(types), .patience = patience});
}

/// An application's own type, which shares its state.
class Adder : public Sink {
public:
    struct Settings {};

    static void describe(Description<Settings>& /*module*/) {}
    Adder(const Settings& /*settings*/, Context& /*context*/, std::atomic<std::uint64_t>& sum) : sum_{sum} {}
    void consume(const Record& record) override { sum_ += record.sequence; }

private:
    std::atomic<std::uint64_t>& sum_;
};

/// The lines of a thread's status with this key, for all threads but the caller.
std::vector<std::string> of_other_threads(std::string_view key) {
    std::vector<std::string> found;
    for (const auto& task : std::filesystem::directory_iterator{"/proc/self/task"}) {
        std::ifstream status{task.path() / "status"};
        for (std::string line; std::getline(status, line);) {
            if (line.starts_with(key) && task.path().filename() != std::to_string(::gettid())) {
                found.push_back(line.substr(key.size()));
            }
        }
    }
    return found;
}

constexpr const char* building = R"(
    "boards": {"type": "inlet", "settings": {"sources": [3, 4], "max_size": 64}},
    "builder": {"type": "event_builder", "inputs": ["boards"], "settings": {"match": "sequence"}},
    "events": {"type": "outlet", "inputs": ["builder"]})";

}  // namespace

TEST_CASE("Two systems side by side each give back what was pushed, as events", "[embedding]") {
    const TemporaryFolder folder;
    std::array systems{embed(folder, building), embed(folder, building)};
    for (auto& system : systems) {
        system.start();
    }
    CHECK(systems[0].run_folder() != systems[1].run_folder());
    const std::jthread pusher{[&] {
        const std::array inlets{systems[0].inlet("boards"), systems[1].inlet("boards")};
        for (std::uint64_t number = 0; number < 400; ++number) {
            for (const SourceId source : {3, 4}) {
                (void)inlets.at(number % 2).push({.source = source}, bytes_of(number));
            }
        }
        std::ranges::for_each(inlets, &Inlet::close);
    }};
    for (const std::uint64_t index : {0, 1}) {
        Outlet outlet = systems.at(index).outlet("events");
        std::uint64_t count = 0;
        while (const auto event = outlet.next_event()) {
            REQUIRE(event->number == count);
            REQUIRE(event->complete);
            REQUIRE(column(event->fragments, &Header::source) == Numbers{3, 4});
            REQUIRE(event->fragments[1].items<std::uint64_t>() == Numbers{2 * count++ + index});
        }
        CHECK(count == 200);
        CHECK(outlet.ended());
        CHECK(systems.at(index).wait().at("status").is("clean"));
    }
}

TEST_CASE("An application's own type works on the application's state", "[embedding]") {
    const TemporaryFolder folder;
    // A run's end passes through two mappings of shared memory, where ThreadSanitizer cannot follow it.
    std::atomic<std::uint64_t> sum = 0;
    Registry types;
    types.add<Adder>("adder", std::ref(sum));
    System system = embed(folder, R"("gen": {"type": "emulator", "settings": {"count": 100, "rate": "max"}},
                                     "sum": {"type": "adder", "inputs": ["gen"]})",
                          types);
    CHECK(system.run({.runs = 2}).at("run").as_integer<int>() == 2);
    CHECK(sum.load() == 2 * 4950);
    CHECK(Registry{}.find("adder") == nullptr);
}

TEST_CASE("A push that cannot be right is refused, and the run goes on", "[embedding]") {
    const TemporaryFolder folder;
    System system = embed(folder, building);
    const Inlet inlet = system.inlet("boards");
    CHECK_FALSE(inlet.push({}, {}));
    system.start();
    CHECK_THROWS_WITH(inlet.push({.source = 5}, {}), Contains("boards: source 5 is not among"));
    CHECK_THROWS_WITH(inlet.push({}, std::vector<std::byte>(65)), Contains("\"max_size\" is 64"));
    CHECK_THROWS_WITH(system.inlet("events"), Contains("of the type \"inlet\""));
    CHECK(inlet.push({.source = 3}, {}));
    CHECK(inlet.push({.source = 4}, {}));
    CHECK(system.stop().at("status").is("clean"));
    CHECK(system.outlet("events").next_event().value_or(Event{}).fragments.size() == 2);
    CHECK_FALSE(inlet.push({}, {}));
}

TEST_CASE("A system leaves signals to the application, and ends its run when it is destroyed", "[embedding]") {
    const TemporaryFolder folder;
    const auto handlers = [] {
        std::vector<void (*)(int)> all;
        for (const int signal : {SIGINT, SIGTERM, SIGCHLD, SIGPIPE, SIGXFSZ}) {
            struct sigaction action{};
            ::sigaction(signal, nullptr, &action);
            all.push_back(action.sa_handler);
        }
        return all;
    };
    const auto before = handlers();
    {
        System system = embed(folder, R"("gen": {"type": "emulator", "settings": {"rate": "1kHz"}},
                                         "disk": {"type": "recorder", "inputs": ["gen"]})");
        system.start();
        CHECK(handlers() == before);
        const auto masks = of_other_threads("SigBlk:");
        CHECK(masks.size() >= 2);
        for (const auto& mask : masks) {
            CHECK((std::stoull(mask, nullptr, 16) & (1ULL << (SIGTERM - 1))) != 0);
        }
    }
    CHECK(exists(folder.path() / "run000001/report.json"));
    CHECK(exists(folder.path() / "run000001/disk.0000.daq"));
}

TEST_CASE("A module that throws fails the run, and the next run works", "[embedding]") {
    const TemporaryFolder folder;
    const auto flag = folder.write("flag", "");
    System system = embed(folder, fmt::format(R"(
        "gen": {{"type": "emulator", "settings": {{"count": 200, "rate": "max"}}}},
        "bad": {{"type": "troublemaker", "inputs": ["gen"], "settings": {{"trouble": "throw", "while_exists": "{}"}}}})",
                                              flag.string()));
    CHECK_THAT(system.run().at("problems").dump(), Contains("packet 100 is cursed"));
    std::filesystem::remove(flag);
    CHECK(system.run().at("status").is("clean"));
}

TEST_CASE("Waiting for a run whose outlet nobody empties is an error, and loses nothing", "[embedding]") {
    const TemporaryFolder folder;
    System system = embed(
        folder, R"("gen": {"type": "emulator", "settings": {"count": 500, "size": 8000, "rate": "max"}, "ring": 1},
                                     "out": {"type": "outlet", "inputs": ["gen"]})",
        registry(), std::chrono::seconds{3});
    std::jthread{[&] { (void)system.outlet("out").next_record({}); }}.join();  // A taker that is gone does not count.
    CHECK_THROWS_WITH(system.run(), Contains("the outlet \"out\" has been full"));
    Outlet outlet = system.outlet("out");
    std::uint64_t count = 0;
    while (const auto record = outlet.next_record()) {
        REQUIRE(record->sequence == count++);
    }
    CHECK(count == 500);
    CHECK(system.wait().at("status").is("clean"));
}

}  // namespace daqling::test
