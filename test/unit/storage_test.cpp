#include <fcntl.h>

#include "daqling_core/readback/chunk_cursor.hpp"
#include "daqling_core/storage/run_file_reader.hpp"
#include "daqling_core/storage/run_file_writer.hpp"
#include "test/unit/fixtures.hpp"

namespace daqling::test {
namespace {

using Bytes = std::vector<std::byte>;

/// One record that fills `into`.
std::span<const std::byte> fill_with_record(std::span<std::byte> into, std::uint64_t sequence) {
    for (std::size_t i = 0; i < into.size(); i += 8) {
        const std::uint64_t word = (i + 1) * (sequence + 1);
        std::memcpy(&into[i], &word, sizeof word);
    }
    const Header header{.size = static_cast<std::uint32_t>(into.size() - sizeof header), .sequence = sequence};
    std::ranges::copy(bytes_of(header), into.begin());
    return into;
}

/// Chunks of one block each, whose stream is their number.
void append_small_chunks(RunFileWriter& writer, std::uint32_t count) {
    Bytes record(64);
    for (std::uint32_t index = 0; index < count; ++index) {
        writer.append_copy(index, fill_with_record(record, index), {});
    }
}

/// The stream of each chunk that can be read, and the messages about the rest.
std::pair<Numbers, std::string> salvage(const std::filesystem::path& path) {
    RunFileReader reader{path};
    std::pair<Numbers, std::string> result;
    while (true) {
        try {
            const auto header = reader.next();
            if (!header) {
                return result;
            }
            Bytes data(header->data_bytes);
            reader.read(*header, data);
            result.first.push_back(header->stream);
        } catch (const DamagedFile& damage) {
            result.second += damage.what();
        }
    }
}

}  // namespace

TEST_CASE("The checksum is the standard CRC32C", "[storage]") {
    CHECK(crc32c(std::as_bytes(std::span{std::string_view{"123456789"}})) == 0xE3069283);
}

TEST_CASE("Chunks come back whole from any place in a page", "[storage]") {
    const TemporaryFolder folder;
    const auto path = folder.path() / "a.daq";
    constexpr std::size_t room = 32 * page_bytes;
    const Numbers offsets{0, 8, 88, 96, 104, 2048, 4088};
    const Numbers sizes{32, 4000, 65536, 65544, 69624, 100'000};
    const Mapping memory{room * offsets.size() * sizes.size()};
    std::vector<std::span<const std::byte>> written;
    RunFileWriter writer{path, "{}", GENERATE(RunFileWriter::Io::direct, RunFileWriter::Io::plain)};
    for (const auto offset : offsets) {
        for (const auto size : sizes) {
            written.push_back(
                fill_with_record(memory.bytes().subspan(written.size() * room + offset, size), written.size()));
            writer.append_in_place(0, written.back(), {});
        }
    }
    CHECK_FALSE(exists(path));
    writer.close();

    RunFileReader reader{path};
    CHECK(reader.description() == "{}");
    for (const auto expected : written) {
        const auto header = reader.next().value_or(ChunkHeader{});
        Bytes data(header.data_bytes);
        reader.read(header, data);
        REQUIRE(std::ranges::equal(data, expected));
    }
    CHECK_FALSE(reader.next());
}

TEST_CASE("The index says what a walk through the file says", "[storage]") {
    const TemporaryFolder folder;
    const auto count = GENERATE(0U, 1024U, 2500U);
    RunFileWriter writer{folder.path() / "a.daq", "{}", RunFileWriter::Io::plain};
    append_small_chunks(writer, count);
    writer.close();
    RunFileReader reader{folder.path() / "a.daq"};
    std::vector<ChunkHeader> walked;
    while (const auto header = reader.next()) {
        walked.push_back(*header);
    }
    CHECK(walked.size() == count);
    CHECK((reader.index() == walked));
}

TEST_CASE("A chunk is found again by its place, whichever index is damaged", "[storage]") {
    const TemporaryFolder folder;
    const auto path = folder.path() / "a.daq";
    RunFileWriter writer{path, "{}", RunFileWriter::Io::plain};
    append_small_chunks(writer, 2500);
    writer.close();
    const auto indexes = RunFileReader{path}.index_chunks();
    if (const auto damaged = GENERATE(0U, 1U, 2U, 3U); damaged < indexes.size()) {
        File{path, O_WRONLY}.write_at(indexes[damaged].offset + indexes[damaged].data_offset, Bytes(8));
    }
    ChunkCursor cursor{path};
    const ChunkReader reader{path};
    std::size_t found = 0;
    while (const auto chunk = cursor.next()) {
        found += reader.recall(cursor.place()) == chunk ? 1 : 0;
    }
    CHECK(found == 2500);
    CHECK_FALSE(reader.recall(indexes.front().offset).has_value());
}

TEST_CASE("Damage costs one chunk and is named", "[storage]") {
    const TemporaryFolder folder;
    const auto path = folder.path() / "a.daq";
    RunFileWriter writer{path, "{}"};
    append_small_chunks(writer, 3);
    writer.close();
    const File file{path, O_RDWR};
    SECTION("in the data") {
        file.write_at(2 * block_bytes + 140, bytes_of('x'));
        CHECK(salvage(path).first == Numbers{0, 2});
        CHECK_THAT(salvage(path).second, Contains("a.daq: the chunk at byte 8192 does not match its checksum"));
    }
    SECTION("in a header") {
        file.write_at(2 * block_bytes + 28, bytes_of('x'));
        CHECK(salvage(path).first == Numbers{0, 2});
        CHECK_THAT(salvage(path).second, Contains("bytes 8192 to 12288 are damaged"));
    }
    SECTION("at the end") {
        file.resize(3 * block_bytes + GENERATE(0U, 100U));
        CHECK(salvage(path).first == Numbers{0, 1});
        CHECK_THAT(salvage(path).second, Contains("cut or never closed"));
        CHECK_THROWS_AS(RunFileReader{path}.index(), DamagedFile);
    }
    SECTION("a newer format is refused by name") {
        file.write_at(8, bytes_of(std::uint16_t{2}));
        CHECK_THROWS_WITH(RunFileReader{path}, Contains("format version 2"));
    }
}

TEST_CASE("A file that was not closed keeps its suffix and its chunks", "[storage]") {
    const TemporaryFolder folder;
    {
        RunFileWriter writer{folder.path() / "a.daq", "{}"};
        append_small_chunks(writer, 2);
    }
    CHECK_FALSE(exists(folder.path() / "a.daq"));
    CHECK(salvage(folder.path() / "a.daq.part").first == Numbers{0, 1});
}

TEST_CASE("A run file never replaces another", "[storage]") {
    const TemporaryFolder folder;
    RunFileWriter writer{folder.path() / "a.daq", "{}"};
    CHECK_THROWS_WITH((RunFileWriter{folder.path() / "a.daq", "{}"}), Contains("exists"));
    const auto other = folder.write("a.daq", "precious");
    CHECK_THROWS_WITH(writer.close(), Contains("File exists"));
    CHECK_THROWS_WITH((RunFileWriter{other, "{}"}), Contains("never replaces"));
    CHECK(file_size(other) == 8);
    CHECK_THROWS_WITH(RunFileReader{other}, Contains("not a run file"));
}

}  // namespace daqling::test
