// A run's file and the papers beside it: listed, verified, recovered and replayed.

#include "daqling_core/module/test_bench.hpp"
#include "daqling_core/readback/catalog.hpp"
#include "daqling_core/readback/recover.hpp"
#include "daqling_core/readback/verify.hpp"
#include "test/fuzz/enclosure.hpp"
#include "test/fuzz/file_builder.hpp"
#include "test/fuzz/target.hpp"

namespace daqling::fuzz {
namespace {

constexpr const char* recorded_topology = R"({"modules": {"m": {"replicas": 1}, "disk": {
    "inputs": [{"from": "m", "sampling": false, "sources": [0]}], "settings": {"mode": "on_command", "directory": ["d"]}}}})";

std::string recording_of(Content content) {
    using Step = FileBuilder::Step;
    const auto add = [](const Header& header, const std::string& payload = {}) {
        return raw(Step::record) + record_of(header, payload);
    };
    const auto chunk = raw(Step::chunk, '\0');
    std::string steps;
    for (const std::uint64_t n : {0, 1}) {
        const Header data{.span = 10, .sequence = n, .timestamp = 10 * n};
        if (content == Content::events) {
            steps += add({.kind = Kind::event_open, .sequence = n}, raw(EventOpening{{0, 20}})) + add(data, "ab") +
                     chunk + add({.kind = Kind::event_close, .sequence = n}, raw(Missing{}));
        } else {
            steps += add(data, "ab") + add({.kind = Kind::hits, .source = 1}, raw(Hit{})) + chunk +
                     add({.kind = Kind::absence}, raw(Absence::ended));
        }
        steps += add({.kind = Kind::watermark, .timestamp = 10 * n});
    }
    // The forgeries change nothing yet.
    return steps + chunk + raw(Step::forge_header, '\3', 0U, Step::forge_entry, '\5', 0U, Step::index, Step::end);
}

std::string description_of(Content content) {
    Value stream = Stream{.content = content, .groups = {{{.timestamp = {Field{}}, .span = 10}, {0, 1}}}}.write();
    stream.add("module", "m");
    return R"({"run": 1, "recorder": "disk", "part": 0, "continues": true, "streams": [)" + stream.dump() + "]}";
}

/// Each begins with what `front` makes of its content.
template <typename Front>
Seeds recordings(Front front) {
    Seeds seeds;
    for (const auto content : {Content::fragments, Content::events}) {
        const std::string file = front(content) + recording_of(content);
        seeds.insert(seeds.end(), {file, file + raw(FileBuilder::damage, '\2', '\144', '\1'),
                                   file + raw(FileBuilder::cut, std::uint16_t{9000})});
    }
    return seeds;
}

Seeds run_files() {
    return recordings([](Content content) { return raw(content); });
}

Seeds described_run_files() {
    return recordings([](Content content) { return description_of(content) + '\0'; });
}

Seeds run_folders() {
    Value stream = Stream{}.write();
    stream.add("module", "m");
    const std::string papers = fmt::format(R"({{"topology": {0}, "report": {{"files": [{{"path": "disk.0003.daq"}}]}},
        "description": {{"run": 1, "recorder": "disk", "part": 1, "topology": {0}, "streams": [{1}],
                         "recovered": {{"parts_missing_before": 0, "losses": ["some"]}}}}}})",
                                           recorded_topology, stream.dump());
    return {papers, fmt::format(R"({{"topology": {}}})", recorded_topology)};
}

bool is_of_framing(const Damage& damage) { return damage.text.ends_with("without an opening or a closing"); }

/// What is recovered has all the sound records. It has no damage, other than events that were written ill-framed.
void recover_and_verify(const std::filesystem::path& path, const std::string& description, std::size_t streams) {
    const Verdict before = verify_files({path}, streams).front();
    const auto copy = emptied("recovered") / "copy.daq";
    recover_files({{path, copy, description}});
    const Verdict after = surely([&] { return verify_files({copy}, streams).front(); });
    for (const auto& damage : after.damage) {
        require(!before.damage.empty() && is_of_framing(damage), damage.text);
    }
    for (std::size_t stream = 0; stream < streams; ++stream) {
        require(after.streams[stream].records == before.streams[stream].records);
        require(after.streams[stream].bytes == before.streams[stream].bytes);
    }
}

void read_run_file(Tape tape) {
    static const std::array descriptions{description_of(Content::fragments), description_of(Content::events)};
    const std::string& description = descriptions.at(tape.take<Content>() == Content::events ? 1 : 0);
    const auto path = put("disk.0000.daq", FileBuilder::build(description, tape));
    ChunkCursor cursor{path};
    while (const auto chunk = cursor.next()) {
        require(cursor.recall(cursor.place()) == chunk);
    }
    recover_and_verify(path, description, 1);
}

/// It plays what its plan has promised, and ends no event that it has not begun.
void replay(const std::filesystem::path& path, bool unpack = false) {
    TestBench bench{registry().at("file_reader"),
                    Value::object({{"path", path.string()}, {"repeat", 2}, {"unpack", unpack}}).dump()};
    bench.finish();
    const Stream stream = bench.spec().output.value_or(Stream{});
    bool is_open = false;
    for (const auto& record : bench.records()) {
        require(!record.is_data() || record.size <= stream.max_payload);
        if (record.kind == Kind::event_open || record.kind == Kind::event_close) {
            require(std::exchange(is_open, record.kind == Kind::event_open) || is_open);
        }
    }
    require(!is_open || !is_framed(stream.content));
}

void replay_run_file(Tape tape) {
    const std::string description = tape.json().dump();
    const std::string file = FileBuilder::build(description, tape);
    // Of the two ways to replay events, any change of the input's length picks the other.
    const bool unpack = description.find(R"("events")") != std::string::npos && tape.take().size() % 2 == 0;
    replay(put("disk.0000.daq", file), unpack);
}

void read_back(const std::filesystem::path& folder) {
    const Catalog catalog{folder};
    for (const auto& part : catalog.parts()) {
        const Value description = catalog.description_of(part);
        recover_and_verify(part.path, description.dump(), description.at("streams").as_list().size());
    }
    replay(folder);
}

void read_run_folder(Tape tape) {
    const Value papers = tape.json();
    const auto folder = emptied("run000001");
    const std::string steps = recording_of(Content::fragments);
    put(folder / "disk.0000.daq", FileBuilder::build("lost", Tape{steps}).replace(0, 16, 16, '\0'));
    for (const auto& [name, paper] : papers.as_object()) {
        if (name == "description") {
            put(folder / "disk.0001.daq", FileBuilder::build(paper.dump(), Tape{steps}));
        } else if (name == "topology" || name == "report") {
            put(folder / (name + ".json"), paper.dump());
        }
    }
    // Only a file's own description may keep a run from being read.
    if (papers.find("description") == nullptr) {
        surely([&] { read_back(folder); });
    } else {
        read_back(folder);
    }
}

const Target run_file_target{"run_file", run_files, read_run_file};
const Target replay_target{"replay", described_run_files, replay_run_file};
const Target run_folder_target{"run_folder", run_folders, read_run_folder};

}  // namespace
}  // namespace daqling::fuzz
