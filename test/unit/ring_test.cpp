#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "daqling_core/ring/ring_reader.hpp"
#include "daqling_core/ring/ring_writer.hpp"
#include "test/unit/fixtures.hpp"

namespace daqling::test {
namespace {

/// Longer than any test may take, so that a lost wake-up fails it.
constexpr Duration for_ever = std::chrono::hours{1};

std::uint32_t size_for(std::uint64_t sequence) { return static_cast<std::uint32_t>(sequence * 7919 % 700); }

bool try_write(RingWriter& writer, std::uint64_t sequence, std::uint32_t size) {
    std::byte* payload = writer.try_reserve(size);
    if (payload != nullptr) {
        std::memset(payload, static_cast<int>(sequence % 251), size);
        writer.commit({.size = size, .sequence = sequence});
    }
    return payload != nullptr;
}

bool is_intact(const Record& record) {
    const std::vector expected(record.size, static_cast<std::byte>(record.sequence % 251));
    return record.size == 0 || std::memcmp(record.payload().data(), expected.data(), record.size) == 0;
}

Numbers drain(RingReader& reader) {
    Numbers sequences;
    reader.poll();
    while (const Record* record = reader.peek()) {
        REQUIRE(is_intact(*record));
        sequences.push_back(record->sequence);
        reader.pop(*record);
    }
    reader.release(reader.position());
    return sequences;
}

struct ReaderTally {
    std::uint64_t read = 0;
    std::uint64_t faults = 0;
    std::uint64_t skipped = 0;
};

void read_to_end(RingReader& reader, Doorbell& doorbell, ReaderTally& tally) {
    while (!reader.ended()) {
        doorbell.wait(Doorbell::data, for_ever, [&] { return reader.has_news(); });
        reader.poll();
        while (const Record* record = reader.peek()) {
            const bool expected = record->sequence == tally.read++ + reader.skipped();
            tally.faults += expected && record->size == size_for(record->sequence) && is_intact(*record) ? 0 : 1;
            reader.pop(*record);
        }
        reader.release(reader.position());
    }
    tally.skipped = reader.skipped();
}

}  // namespace

TEST_CASE("A reader sees records only once they are published", "[ring]") {
    const auto ring = Ring::create({}, page_bytes, 1);
    RingWriter writer{ring};
    RingReader reader{ring, 1, 0};
    REQUIRE(try_write(writer, 0, 0));
    REQUIRE(try_write(writer, 1, 13));
    CHECK(drain(reader).empty());
    writer.publish();
    CHECK(drain(reader) == Numbers{0, 1});
}

TEST_CASE("A record that crosses the end of the ring is contiguous", "[ring]") {
    const auto ring = Ring::create({}, 3 * page_bytes, 1);
    RingWriter writer{ring};
    RingReader reader{ring, 1, 0};
    for (std::uint64_t sequence = 0; sequence < 50; ++sequence) {
        REQUIRE(try_write(writer, sequence, 5001));
        writer.publish();
        REQUIRE(drain(reader) == Numbers{sequence});
    }
}

TEST_CASE("The slowest lossless reader holds the writer back to the byte", "[ring]") {
    const auto ring = Ring::create({}, page_bytes, 2);
    RingWriter writer{ring};
    RingReader fast{ring, 1, 0};
    RingReader slow{ring, 1, 1};
    for (std::uint64_t sequence = 0; sequence < 4; ++sequence) {
        REQUIRE(try_write(writer, sequence, 1024 - sizeof(Header)));
    }
    CHECK_FALSE(try_write(writer, 4, 0));
    CHECK(drain(fast).size() == 4);
    CHECK_FALSE(try_write(writer, 4, 0));
    slow.release(1024);
    CHECK_FALSE(try_write(writer, 4, 1024 - sizeof(Header) + 1));
    CHECK(try_write(writer, 4, 1024 - sizeof(Header)));
}

TEST_CASE("Padding shows nothing of older records", "[ring]") {
    const auto ring = Ring::create({}, page_bytes, 0);
    RingWriter writer{ring};
    REQUIRE(try_write(writer, 9, page_bytes - sizeof(Header)));
    REQUIRE(try_write(writer, 9, 1));
    CHECK(Record::at(ring->at(0)).bytes().back() == std::byte{0});
}

TEST_CASE("A record larger than its ring is refused and not waited for", "[ring]") {
    RingWriter writer{Ring::create({}, page_bytes, 0)};
    CHECK_THROWS_WITH(writer.try_reserve(page_bytes), Contains("does not fit"));
}

TEST_CASE("A ring has one writer and each cursor one reader", "[ring]") {
    const auto ring = Ring::create({}, page_bytes, 1);
    const RingWriter writer{ring};
    const RingReader reader{ring, 1, 0};
    CHECK_THROWS_WITH(RingWriter{ring}, Contains("already has this writer"));
    CHECK_THROWS_WITH((RingReader{ring, 1, 0}), Contains("already has this reader"));
    CHECK_THROWS_WITH((RingReader{ring, 1, 1}), Contains("no place"));
}

TEST_CASE("A file of garbage is not taken for a ring", "[ring]") {
    const TemporaryFolder folder;
    CHECK_THROWS_WITH(Ring::open(folder.write("ring", std::string(8192, 'x'))), Contains("is not a ring"));
}

TEST_CASE("A run ends where its writer says and the next inherits nothing", "[ring]") {
    const auto ring = Ring::create({}, page_bytes, 1);
    RingWriter writer{ring};
    {
        RingReader first{ring, 1, 0};
        REQUIRE(try_write(writer, 0, 8));
        writer.finish(1);
        first.poll();
        CHECK_FALSE(first.ended());
    }
    RingReader second{ring, 2, 0};
    CHECK(drain(second).empty());
    CHECK_FALSE(second.ended());
    REQUIRE(try_write(writer, 1, 8));
    writer.finish(2);
    CHECK(drain(second) == Numbers{1});
    CHECK(second.ended());
    CHECK_FALSE(second.broken_off());
}

TEST_CASE("A writer that died differs from one that finished", "[ring]") {
    const auto ring = Ring::create({}, page_bytes, 1);
    RingReader reader{ring, 1, 0};
    {
        RingWriter writer{ring};
        REQUIRE(try_write(writer, 0, 8));
        writer.publish();
        REQUIRE(try_write(writer, 1, 8));
        reader.check_writer();
        CHECK(drain(reader) == Numbers{0});
        CHECK_FALSE(reader.ended());
    }
    reader.check_writer();
    CHECK(drain(reader).empty());
    CHECK(reader.ended());
    CHECK(reader.broken_off());
}

TEST_CASE("A killed reader gives up its space and its successor joins at the head", "[ring]") {
    const auto ring = Ring::create({}, page_bytes, 1);
    RingWriter writer{ring};
    const pid_t child = ::fork();
    REQUIRE(child >= 0);
    if (child == 0) {
        ::alarm(60);
        const RingReader reader{ring, 1, 0};
        ::pause();
        std::_Exit(0);
    }
    REQUIRE(eventually([&] { return ring->cursor(0) != Ring::detached; }));
    REQUIRE(try_write(writer, 0, 4000));
    writer.detach_dead_readers();
    CHECK_FALSE(try_write(writer, 1, 4000));

    ::kill(child, SIGKILL);
    ::waitpid(child, nullptr, 0);
    writer.detach_dead_readers();
    REQUIRE(try_write(writer, 1, 4000));
    writer.publish();
    RingReader successor{ring, 1, 0};
    REQUIRE(try_write(writer, 2, 4000));
    writer.publish();
    CHECK(drain(successor) == Numbers{2});
}

TEST_CASE("A sampling reader never holds the writer back and counts what it missed", "[ring]") {
    const auto ring = Ring::create({}, 4 * page_bytes, 0);
    RingWriter writer{ring};
    RingReader sampler{ring, 1, std::nullopt};
    for (std::uint64_t sequence = 0; sequence < 100; ++sequence) {
        REQUIRE(try_write(writer, sequence, 1000));
    }
    writer.publish();
    CHECK(drain(sampler).empty());
    CHECK(sampler.skipped() == 100);
    REQUIRE(try_write(writer, 100, 1000));
    writer.publish();
    CHECK(drain(sampler) == Numbers{100});
}

TEST_CASE("Readers on other threads get every record whole and lose no wake-up", "[ring]") {
    constexpr std::uint64_t count = 60'000;
    const auto ring = Ring::create({}, GENERATE(1U, 64U) * page_bytes, 2);
    std::array<Doorbell, 4> bells;
    RingWriter writer{ring, {&bells.at(0), &bells.at(1), &bells.at(2)}};
    RingReader first{ring, 1, 0, &bells.at(3)};
    RingReader second{ring, 1, 1, &bells.at(3)};
    RingReader sampler{std::make_shared<Ring>(ring->file().reopen()), 1, std::nullopt};
    std::array<ReaderTally, 3> tallies;
    {
        const std::jthread a{[&] { read_to_end(first, bells[0], tallies[0]); }};
        const std::jthread b{[&] { read_to_end(second, bells[1], tallies[1]); }};
        const std::jthread c{[&] { read_to_end(sampler, bells[2], tallies[2]); }};
        Dice dice{1};
        for (std::uint64_t sequence = 0; sequence < count; ++sequence) {
            while (!try_write(writer, sequence, size_for(sequence))) {
                bells[3].wait(Doorbell::space, for_ever, [&] { return writer.has_room(size_for(sequence)); });
            }
            if (dice.one_in(5)) {
                writer.publish();
            }
        }
        writer.finish(1);
    }
    for (const auto& tally : tallies) {
        CHECK(tally.faults == 0);
        CHECK(tally.read + tally.skipped == count);
    }
    CHECK(tallies[0].skipped + tallies[1].skipped == 0);
}

}  // namespace daqling::test
