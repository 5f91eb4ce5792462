// What a ring keeps for a writer's successor and for a tap, and a restart of nodes that are threads.

#include "daqling_core/control/controller.hpp"
#include "daqling_core/ring/ring_tap.hpp"
#include "test/unit/fixtures.hpp"

namespace daqling::test {
namespace {

void put_record(RingWriter& writer, Kind kind, std::uint64_t number, std::uint32_t size = 8) {
    std::byte* payload = writer.try_reserve(size);
    REQUIRE(payload != nullptr);
    std::memset(payload, static_cast<int>(number), size);
    writer.commit({.size = size, .kind = kind, .sequence = number, .timestamp = number});
}

Numbers numbers_in(std::span<const std::byte> bytes) {
    Numbers numbers;
    for (; !bytes.empty(); bytes = bytes.subspan(Record::at(bytes.data()).bytes().size())) {
        numbers.push_back(Record::at(bytes.data()).sequence);
    }
    return numbers;
}

Numbers tap_numbers(RingTap& tap, bool whole_events) {
    return numbers_in(tap.read(whole_events).value_or(std::vector<std::byte>{}));
}

}  // namespace

TEST_CASE("A successor knows what was published, wherever in publishing its predecessor died", "[restart]") {
    const auto ring = Ring::create({}, 4096, 0);
    const bool head_was_stored = GENERATE(false, true);
    {
        RingWriter writer{ring};
        writer.begin_run(true);
        put_record(writer, Kind::event_open, 7);
        put_record(writer, Kind::fragment, 1);
        writer.publish();
        const Ring::Mark before = ring->mark();
        put_record(writer, Kind::fragment, 2);
        put_record(writer, Kind::event_close, 7);
        writer.publish();
        ring->shared().records_late = before.records;
        ring->shared().head = head_was_stored ? ring->shared().head.load() : before.position;
    }
    RingWriter successor{ring};
    const Ring::Checkpoint checkpoint = successor.resume_run();
    CHECK(ring->mark().records == (head_was_stored ? 2 : 1));
    CHECK(checkpoint.payload_bytes == (head_was_stored ? 16 : 8));
    CHECK(checkpoint.is_within_event == !head_was_stored);
    CHECK(checkpoint.next_event == 8);
}

TEST_CASE("A writer that plays its records again publishes only the new ones", "[restart]") {
    Dice dice{GENERATE(range(0U, 10U))};
    const auto ring = Ring::create({}, 4096, 1);
    RingReader reader{ring, 1, 0};
    RingWriter writer{ring};
    const std::uint64_t repeated = dice.below(300);
    writer.discard(repeated);
    std::uint64_t due = repeated;
    for (std::uint64_t number = 0; number < 400; ++number) {
        put_record(writer, Kind::fragment, number, static_cast<std::uint32_t>(1 + dice.below(100)));
        if (number % 10 == 9) {
            writer.publish();
            reader.poll();
            for (const Record* record = reader.peek(); record != nullptr; record = reader.peek()) {
                REQUIRE((record->sequence == due && record->payload().back() == static_cast<std::byte>(due)));
                ++due;
                reader.pop(*record);
            }
            reader.release(reader.position());
        }
    }
    CHECK(due == 400);
    CHECK(writer.take_discarded().records == repeated);
    CHECK(ring->mark().records == 400 - repeated);
}

TEST_CASE("A tap that was overtaken gets the newest records, and only whole events", "[restart]") {
    const TemporaryFolder folder;
    RingWriter writer{Ring::create(folder.path() / "ring", 4096, 0)};
    RingTap tap{folder.path() / "ring"};
    for (std::uint64_t number = 0; number < 1000; ++number) {
        put_record(writer, Kind::fragment, number);
    }
    writer.publish();
    const Numbers newest = tap_numbers(tap, false);
    REQUIRE(newest.size() > 50);
    CHECK((newest.front() == 1000 - newest.size() && newest.back() == 999));
    CHECK(tap.skipped() == 1000 - newest.size());

    put_record(writer, Kind::event_open, 1);
    for (int count = 0; count < 200; ++count) {
        put_record(writer, Kind::fragment, 1);
    }
    put_record(writer, Kind::event_close, 1);
    put_record(writer, Kind::event_open, 2);
    put_record(writer, Kind::fragment, 2);
    writer.publish();
    CHECK(tap_numbers(tap, true).empty());
    put_record(writer, Kind::event_close, 2);
    writer.publish();
    CHECK(tap_numbers(tap, true) == Numbers{2, 2, 2});

    std::filesystem::remove(folder.path() / "ring");
    CHECK_FALSE(tap.read(false));
}

TEST_CASE("A restart that would give an inline module its records twice is refused in the plan", "[restart]") {
    const auto plan = [](const std::vector<std::string>& overrides) {
        return plan_text(R"({"modules": {
            "wib": {"type": "emulator", "settings": {"format": "wibeth"}},
            "tpg": {"type": "tpg", "inputs": ["wib"], "inline": true, "on_failure": "restart"}}})",
                         registry(), overrides);
    };
    CHECK_THROWS_WITH(plan({}), Contains(R"(topology:3: module "tpg" would get the records of "wib" twice)"));
    CHECK_NOTHROW(plan({GENERATE("tpg.inline=false", "tpg.on_failure=continue")}));
}

TEST_CASE("A node that is a thread is restarted too, and its consumer reads on", "[restart][node]") {
    const TemporaryFolder folder;
    Controller system{plan_text(R"({"modules": {
        "gen": {"type": "emulator", "settings": {"rate": "2kHz"}},
        "bad": {"type": "troublemaker", "inputs": ["gen"], "settings": {"trouble": "throw"}, "on_failure": "restart"},
        "check": {"type": "checker", "inputs": ["bad"]}}})",
                                registry()),
                      {.output = folder.path()}};
    system.configure();
    system.start();
    REQUIRE(eventually([&] {
        return system.wait({}) ||
               system.status().at("modules").at("check").at("counters").at("records_in").as_number() > 150;
    }));
    system.stop();
    const Value report = system.report();
    CHECK(report.at("status").as_text() == "lossy");
    CHECK(report.at("modules").at("bad").at("restarts").as_number() == 1);
    CHECK(report.at("links").as_list().at(0).at("skipped").as_number() > 0);
    CHECK(system.state() == State::ready);
}

}  // namespace daqling::test
