#include "daqling_core/readback/catalog.hpp"

#include <charconv>
#include <fstream>
#include <sstream>

#include "daqling_core/config/json.hpp"
#include "daqling_core/module/stream.hpp"
#include "daqling_core/readback/papers.hpp"

namespace daqling {
namespace {

namespace fs = std::filesystem;
using papers::dig;
using papers::items_of;

/// Each stream below the highest in a file gets a description, so one wild number must not cost gigabytes.
constexpr std::uint32_t most_streams_guessed = 4096;

bool names_a_run_file(const fs::path& path) {
    // Copies from a Mac bring a hidden "._" twin of each file.
    const std::string name = path.filename();
    return (name.ends_with(".daq") || name.ends_with(".daq.part")) && !name.starts_with('.');
}

Value read_json(const fs::path& path) {
    std::ostringstream text;
    text << std::ifstream{path}.rdbuf();
    return parse_json(std::move(text).str());
}

/// The topology beside a run's files, or an empty one.
Value topology_in(const fs::path& folder) {
    try {
        Value topology = read_json(folder / "topology.json");
        (void)topology.at("modules").as_object();
        return topology;
    } catch (const Error&) {
        return Value::object({{"modules", Value::object()}});
    }
}

/// For a run without a report: the files that its recorders have put into other folders.
std::vector<fs::path> files_elsewhere(const fs::path& folder) {
    std::vector<fs::path> files;
    const Value topology = topology_in(folder);
    for (const auto& [name, module] : topology.at("modules").as_object()) {
        for (const auto& directory : items_of(dig(module, {"settings", "directory"}))) {
            if (!directory.is_text()) {
                continue;
            }
            std::error_code ignored;
            for (const auto& entry :
                 fs::directory_iterator{directory.as_text() / fs::canonical(folder).filename(), ignored}) {
                const std::string file = entry.path().filename();
                if (without_replica(file.substr(0, file.find('.'))) == name) {
                    files.push_back(entry.path());
                }
            }
        }
    }
    return files;
}

/// What each stream of a file carries, by its records.
std::vector<Content> guess_contents(const fs::path& path) {
    std::vector<Content> contents;
    std::set<std::uint32_t> settled;
    std::vector<std::byte> data;
    ChunkCursor cursor{path};
    while (const auto chunk = cursor.next()) {
        if (chunk->stream >= most_streams_guessed) {
            continue;
        }
        contents.resize(std::max<std::size_t>(contents.size(), chunk->stream + 1), Content::fragments);
        Content& content = contents[chunk->stream];
        data.resize(chunk->data_bytes);
        if (chunk->contents.events > 0) {
            content = Content::events;
        } else if (chunk->contents.records > 0 && !settled.contains(chunk->stream) && cursor.read(*chunk, data)) {
            settled.insert(chunk->stream);
            for_each_record(data, [&](const Record& record) {
                if (record.kind == Kind::hits || record.kind == Kind::decision) {
                    content = record.kind == Kind::hits ? Content::hits : Content::decisions;
                } else if (record.kind == Kind::histogram) {
                    content = Content::histograms;
                }
            });
        }
    }
    return contents;
}

/// A description that lets the records be read. The names are from the topology, but formats and clocks are unknown.
Value guess_description(const Part& part) {
    const Value topology = topology_in(part.path.parent_path());
    const Value* inputs = dig(topology, {"modules", without_replica(part.recorder), "inputs"});
    std::vector<std::string> names;
    for (const auto& input : items_of(inputs)) {
        const Value* name = input.is_object() ? input.find("from") : &input;
        if (name == nullptr || !name->is_text()) {
            break;
        }
        const Value* replicas = dig(topology, {"modules", name->as_text(), "replicas"});
        if (replicas != nullptr && replicas->is_number() && replicas->as_number() > 1) {
            break;  // The topology does not tell how many streams it gave this recorder.
        }
        names.push_back(name->as_text());
    }
    Value streams = Value::list();
    for (const auto content : guess_contents(part.path)) {
        const std::size_t index = streams.as_list().size();
        Value stream = Stream{.content = content, .learns_sources = true}.write();
        stream.add("module", index < names.size() ? names[index] : fmt::format("stream{}", index));
        streams.push(std::move(stream));
    }
    return Value::object({{"run", Value{}},
                          {"recorder", part.recorder},
                          {"part", part.number},
                          {"guessed", true},
                          {"streams", std::move(streams)},
                          {"topology", topology}});
}

/// A later format may list its files otherwise, and they would seem to be missing.
void refuse_a_later_report(const fs::path& path) {
    constexpr int highest = 1;
    Value report;
    try {
        report = read_json(path);
    } catch (const Error&) {
        return;  // The listing tells of damage.
    }
    const Value* version = dig(report, {"format_version"});
    if (version != nullptr && version->is_number() && version->as_number() > highest) {
        throw Error{"{} has format version {}, and this daqling-core reads up to {}. Upgrade it.", path.string(),
                    version->dump(), highest};
    }
}

std::string_view advice_for_a_missing_file(const Value& report) {
    return dig(report, {"hosts"}) != nullptr ? ". If it is still on its host, use `daq fetch`" : "";
}

}  // namespace

Catalog::Catalog(const fs::path& path) {
    if (!fs::exists(path)) {
        throw Error{"there is no {}", path.string()};
    }
    const bool whole_run = fs::is_directory(path);
    if (!whole_run && !fs::is_regular_file(path)) {
        throw Error{"{} is not a run file", path.string()};
    }
    if (whole_run) {
        refuse_a_later_report(path / "report.json");
    }
    for (const auto& file : whole_run ? list_files(path) : std::vector{path}) {
        add_part(file);
    }
    put_in_order(whole_run);
    tracks_ = choose_tracks(descriptions_);
}

std::vector<fs::path> Catalog::list_files(const fs::path& folder) {
    std::map<fs::path, fs::path> by_name;
    std::string latest_run;
    for (const auto& entry : fs::directory_iterator{folder}) {
        const std::string name = entry.path().filename();
        if (names_a_run_file(name) && !entry.is_directory()) {
            by_name[name] = entry.path();
        } else if (name.starts_with("run") && entry.is_directory()) {
            latest_run = std::max(latest_run, entry.path().string());
        }
    }
    if (by_name.empty() && !fs::exists(folder / "topology.json")) {
        throw Error{"{} is not a run's folder.{}", folder.string(),
                    latest_run.empty() ? "" : fmt::format(" Did you mean {}?", latest_run)};
    }
    std::vector<fs::path> listed;
    std::string_view advice;
    const fs::path report_path = folder / "report.json";
    try {
        if (fs::exists(report_path)) {
            const Value report = read_json(report_path);
            advice = advice_for_a_missing_file(report);
            for (const auto& file : report.at("files").as_list()) {
                listed.push_back(folder / file.at("path").as_text());
            }
        } else {
            listed = files_elsewhere(folder);
        }
    } catch (const Error& error) {
        damage_.push_back({fmt::format("{} is damaged: {}", report_path.string(), error.what()), true});
        listed = files_elsewhere(folder);
    }
    for (const auto& file : listed) {
        // A host that was lost has closed its files after they were listed.
        const bool is_closed_now = file.extension() == ".part" && by_name.contains(file.stem());
        if (!names_a_run_file(file) || by_name.contains(file.filename()) || is_closed_now) {
            continue;
        }
        if (std::error_code ignored; fs::is_regular_file(file, ignored)) {
            by_name[file.filename()] = file;
        } else {
            damage_.push_back({fmt::format("{} is in the report, but it is not there{}", file.string(), advice)});
        }
    }
    std::vector<fs::path> files;
    files.reserve(by_name.size());
    for (const auto& [name, file] : by_name) {
        files.push_back(file);
    }
    return files;
}

void Catalog::add_part(const fs::path& path) {
    Part part{.path = path};
    const RunFileReader reader{path, part.damage};
    if (!part.damage.empty()) {
        damage_.push_back({part.damage, !reader.description().empty()});
    }
    if (reader.description().empty()) {
        const std::string name = path.filename();
        const std::size_t dot = std::min(name.find('.'), name.size() - 1);
        part.recorder = name.substr(0, dot);
        std::from_chars(name.data() + dot + 1, name.data() + name.size(), part.number);
        parts_.push_back(std::move(part));
        return;
    }
    try {
        Value description = parse_json(reader.description());
        part.recorder = description.at("recorder").as_text();
        part.number = description.at("part").as_integer<std::uint64_t>();
        const Value* continues = description.find("continues");
        part.continues = continues == nullptr || continues->as_bool();
        if (const Value* recovered = description.find("recovered")) {
            part.missing_before = recovered->at("parts_missing_before").as_integer<std::uint64_t>();
            std::ranges::transform(recovered->at("losses").as_list(), std::back_inserter(part.recovered.emplace()),
                                   &Value::as_text);
        }
        for (const auto& stream : description.at("streams").as_list()) {
            (void)stream.at("module").as_text();
        }
        const Value& run = description.at("run");
        const Value& other = descriptions_.empty() ? run : descriptions_.begin()->second.at("run");
        if (run.is_number() && other.is_number() && run.as_number() != other.as_number()) {
            throw Error{"{} is of run {}, and other files beside it are of run {}. Give each run a folder of its own",
                        path.string(), run.dump(), other.dump()};
        }
        descriptions_.try_emplace(part.recorder, std::move(description));
    } catch (const Invalid& invalid) {
        throw Error{"{} has a description that this daqling-core cannot read: {}", path.string(), invalid.what()};
    }
    parts_.push_back(std::move(part));
}

void Catalog::put_in_order(bool whole_run) {
    // Of two copies of a part, a recovered one stands for its original.
    std::ranges::stable_sort(parts_, {}, [](const Part& part) {
        return std::tuple{std::string_view{part.recorder}, part.number, !part.recovered, !part.damage.empty()};
    });
    const auto copies =
        std::ranges::unique(parts_, {}, [](const Part& part) { return std::tie(part.recorder, part.number); });
    parts_.erase(copies.begin(), copies.end());

    const Part* previous = nullptr;
    for (auto& part : parts_) {
        if (!descriptions_.contains(part.recorder)) {
            descriptions_[part.recorder] = guess_description(part);
        }
        const std::uint64_t due = previous != nullptr && previous->recorder == part.recorder ? previous->number + 1 : 0;
        previous = &part;
        if (!whole_run || part.number <= due + part.missing_before) {
            continue;
        }
        part.missing_before = part.number - due;
        const std::string first = fmt::format("{}.{:04}.daq", part.recorder, due);
        if (std::ranges::none_of(damage_,
                                 [&](const Damage& damage) { return damage.text.find(first) != std::string::npos; })) {
            damage_.push_back({part.missing_before == 1
                                   ? fmt::format("{} is missing", first)
                                   : fmt::format("{} parts are missing, from {} on", part.missing_before, first)});
        }
    }
}

Value Catalog::description_of(const Part& part) const {
    std::string ignored;
    if (const RunFileReader reader{part.path, ignored}; !reader.description().empty()) {
        return parse_json(reader.description());
    }
    Value borrowed = description(part.recorder);
    borrowed.set("part", part.number);
    std::erase_if(borrowed.as_object(),
                  [](const Value::Member& member) { return member.key == "continues" || member.key == "recovered"; });
    return borrowed;
}

std::vector<std::string> Catalog::modules() const {
    std::vector<std::string> names;
    std::set<std::string> seen;
    for (const auto& [recorder, description] : descriptions_) {
        for (const auto& stream : description.at("streams").as_list()) {
            if (std::string name = without_replica(stream.at("module").as_text()); seen.insert(name).second) {
                names.push_back(std::move(name));
            }
        }
    }
    return names;
}

std::vector<Track> Catalog::tracks(const std::string& module) const {
    std::vector<Track> chosen;
    if (const auto own = tracks_.find(module); own != tracks_.end()) {
        chosen = own->second;
    }
    for (auto replica = tracks_.lower_bound(module + '-');
         replica != tracks_.end() && without_replica(replica->first) == module; ++replica) {
        std::ranges::copy(replica->second, std::back_inserter(chosen));
    }
    for (auto& track : chosen) {
        const auto parts = std::ranges::equal_range(parts_, track.recorder, {}, &Part::recorder);
        track.parts.assign(parts.begin(), parts.end());
    }
    return chosen;
}

}  // namespace daqling
