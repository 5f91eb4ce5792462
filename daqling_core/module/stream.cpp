#include "daqling_core/module/stream.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "daqling_core/module/setting_types.hpp"

namespace daqling {
namespace {

using Ids = SettingType<std::vector<SourceId>>;

constexpr std::array<std::string_view, 6> content_names{"fragments", "hits",   "decisions",
                                                        "answers",   "events", "histograms"};

}  // namespace

std::string name_of(Content content) { return std::string{content_names.at(static_cast<std::size_t>(content))}; }

std::vector<SourceId> Stream::sources() const {
    std::vector<SourceId> all;
    for (const auto& group : groups) {
        all.insert(all.end(), group.sources.begin(), group.sources.end());
    }
    if (!std::ranges::is_sorted(all)) {
        std::ranges::sort(all);
    }
    all.erase(std::unique(all.begin(), all.end()), all.end());
    return all;
}

bool Stream::expects(SourceId source) const {
    const auto needs = [&](const SourceGroup& group) {
        return std::ranges::binary_search(group.expected ? *group.expected : group.sources, source);
    };
    const auto knows = [&](const SourceGroup& group) { return std::ranges::binary_search(group.sources, source); };
    const auto names_its_own = [](const SourceGroup& group) { return group.expected.has_value(); };
    return std::ranges::any_of(groups, needs) ||
           (std::ranges::none_of(groups, knows) && (groups.empty() || !std::ranges::all_of(groups, names_its_own)));
}

Stream Stream::read(const Value& value) {
    const Value& content = value.at("content");
    const auto* name = std::ranges::find(content_names, content.as_text());
    if (name == content_names.end()) {
        throw Invalid{content.place, "a stream cannot carry {}", content.brief()};
    }
    Stream stream{.content = static_cast<Content>(name - content_names.begin()),
                  .clock_hz = value.at("clock_hz").as_number(),
                  .trigger = value.at("trigger").as_text(),
                  .live = value.at("live").as_bool(),
                  .learns_sources = value.at("learns_sources").as_bool(),
                  .max_payload = value.at("max_payload").as_integer<std::uint32_t>(),
                  .volume = DataVolume::read(value.at("volume")),
                  .delay = value.at("delay").as_integer<Ticks>(),
                  .longest_window = value.at("longest_window").as_integer<Ticks>()};
    if (const Value* overlap = value.find("longest_overlap")) {
        stream.longest_overlap = overlap->as_integer<Ticks>();
    }
    if (const Value* ticks = value.find("ticks_per_sample")) {
        stream.ticks_per_sample = ticks->as_integer<Ticks>();
    }
    if (const Value* details = value.find("details")) {
        stream.details = *details;
    }
    for (const auto& group : value.at("groups").as_list()) {
        stream.groups.push_back({read_format(group.at("format")), Ids::read(group.at("sources")),
                                 SettingType<std::optional<std::vector<SourceId>>>::read(group.at("expected"))});
    }
    return stream;
}

Value Stream::write() const {
    Value list = Value::list();
    for (const auto& group : groups) {
        list.push(Value::object({{"format", write_format(group.format)},
                                 {"sources", Ids::write(group.sources)},
                                 {"expected", group.expected ? Ids::write(*group.expected) : Value{}}}));
    }
    return Value::object({{"content", name_of(content)},
                          {"clock_hz", clock_hz},
                          {"groups", std::move(list)},
                          {"trigger", trigger},
                          {"live", live},
                          {"learns_sources", learns_sources},
                          {"max_payload", max_payload},
                          {"volume", volume.write()},
                          {"delay", delay},
                          {"longest_window", longest_window},
                          {"longest_overlap", longest_overlap},
                          {"ticks_per_sample", ticks_per_sample},
                          {"details", details}});
}

SourceList SourceList::read(const Value& value) {
    SourceList list;
    if (value.is_number()) {
        list.ids.resize(value.as_integer(1U, max_sources));
        std::iota(list.ids.begin(), list.ids.end(), 0);
        return list;
    }
    if (!value.is_list()) {
        throw Invalid{value.place, "must be a list of source ids or their number, not {}", value.brief()};
    }
    if (value.as_list().size() > max_sources) {
        throw Invalid{value.place, "lists more than {} sources", max_sources};
    }
    for (const auto& id : value.as_list()) {
        list.ids.push_back(id.as_integer<SourceId>());
    }
    std::ranges::sort(list.ids);
    if (const auto twice = std::ranges::adjacent_find(list.ids); twice != list.ids.end()) {
        throw Invalid{value.place, "lists source {} twice", *twice};
    }
    return list;
}

}  // namespace daqling
