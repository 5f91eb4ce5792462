// Files of others: raw packets, DUNE's fragments and captures, each after the settings of its reader.

#include "daqling_core/module/test_bench.hpp"
#include "modules/file_reader/dune_file.hpp"
#include "test/fuzz/enclosure.hpp"
#include "test/fuzz/sample_frames.hpp"
#include "test/fuzz/target.hpp"

namespace daqling::fuzz {
namespace {

std::string reader_settings(const char* more) {
    return R"({"format": {"source": {"offset": 0, "bytes": 4}, "sequence": {"offset": 4, "bytes": 1},
               "timestamp": {"offset": 8, "bytes": 8}, "size": 16, "span": 10}, )" +
           std::string{more} + '}' + '\0';
}

std::string small_packets(SourceId source, std::initializer_list<std::uint32_t> counts) {
    std::string bytes;
    for (const auto count : counts) {
        bytes += raw(source, count, Ticks{count} * 10);
    }
    return bytes;
}

Seeds packet_files() {
    const std::string file = small_packets(0, {254, 255, 257, 256, 256, 258}) + small_packets(1, {255, 256, 3, 4, 5});
    return {reader_settings(R"("sources": 3, "max_lag": 20, "source_offset": 1)") + file,
            reader_settings(R"("repeat": 2, "sparse": true)") + file + "cut",
            R"({"format": {"size": {"offset": 0, "bytes": 1}, "sequence": {"offset": 1, "bytes": 1}}})" +
                std::string{'\0'} + "\2\1\3\2a\2\4"};
}

Seeds dune_files() {
    const auto fragment = [](SourceId source, Window window, std::initializer_list<std::uint32_t> counts) {
        const std::string packets = small_packets(source, counts);
        return raw(DuneHeader{.marker = 0x11112222,
                              .version = 5,
                              .size = sizeof(DuneHeader) + packets.size(),
                              .window = window,
                              .type = 12,
                              .id = source}) +
               packets;
    };
    const std::string file = fragment(0, {10, 40}, {1, 2, 3}) + fragment(1, {10, 40}, {1, 3}) +
                             fragment(0, {30, 60}, {3, 4, 5}) + fragment(0, {90, 110}, {9, 10});
    return {reader_settings(R"("fragment_type": 12)") + file,
            reader_settings(R"("fragment_type": 12, "repeat": 2, "sources": 2)") + file.substr(0, file.size() - 5)};
}

Seeds captures() {
    std::string file = raw(0xA1B2C3D4U, std::uint16_t{2}, std::uint16_t{4}, std::uint64_t{0}, 65535U, 1U);
    for (const auto& frame : sample_frames()) {
        const auto size = static_cast<std::uint32_t>(frame.size());
        file += raw(1U, size, size, size) + frame;
    }
    return {reader_settings(R"("port": 6006, "verify_checksums": true)") + file};
}

void play_file(const char* type, Tape tape) {
    Value settings = tape.json();
    const Value* repeat = settings.find("repeat");
    const Value* sources = settings.find("sources");
    const std::string_view content = tape.take();
    // The first two would only be slow, and HDF5 is parsed by its library.
    if ((repeat != nullptr && repeat->as_number() > 3) ||
        (sources != nullptr && SourceList::read(*sources).ids.size() > 256) || content.starts_with("\x89HDF")) {
        return;
    }
    settings.set("path", put("data", content).string());
    TestBench bench{registry().at(type), settings.dump()};
    bench.finish();
    std::uint64_t received = 0;
    for (const auto& [id, account] : bench.status().sources) {
        received += account.received;
    }
    const auto fragments = bench.records(Kind::fragment);
    require(received == fragments.size());
    for (const auto& fragment : fragments) {
        require(fragment.size <= bench.spec().output.value_or(Stream{}).max_payload);
        // Only IP's fragments are put together from several places.
        require(type == std::string_view{"pcap_reader"} ||
                content.find(as_text(fragment.payload)) != std::string::npos);
    }
}

const Target packet_file_target{"packet_file", packet_files, [](Tape tape) { play_file("file_reader", tape); }};
const Target dune_file_target{"dune_file", dune_files, [](Tape tape) { play_file("file_reader", tape); }};
const Target capture_target{"capture", captures, [](Tape tape) { play_file("pcap_reader", tape); }};

}  // namespace
}  // namespace daqling::fuzz
