#include "modules/tpg/tpg_settings.hpp"

#include <algorithm>
#include <map>

#include "daqling_core/config/diagnostics.hpp"
#include "daqling_core/record/payloads.hpp"

namespace daqling {
namespace {

/// Room in the plots for sources that are learned during a run: four anode planes.
constexpr std::size_t plotted_learned_channels = 10'240;

void require_wib_formats(const Planner& planner) {
    for (const auto& input : planner.inputs()) {
        for (const auto& group : input.stream.groups) {
            if (wib::layout_called(group.format.name) == nullptr) {
                planner.refuse("",
                               R"(reads only the formats "wibeth", "wib2", "wibeth_unpacked" and "wib2_unpacked", )"
                               R"(and "{}" gives none of them)",
                               input.from);
            }
        }
    }
}

std::shared_ptr<const ChannelMap> read_map(const std::filesystem::path& path, const Planner& planner) {
    try {
        return ChannelMap::shared(path);
    } catch (const Error& error) {
        planner.refuse("channel_map", R"(cannot read its "channel_map": {})", error.what());
    }
}

/// The offline channels of each source that may come, for those who draw hits over frames.
Value offline_channels(const ChannelMap& map, const Stream& stream, const Planner& planner) {
    Value all = Value::object();
    std::set<SourceId> listed;
    for (const auto& group : stream.groups) {
        const wib::Layout& layout = *wib::layout_called(group.format.name);
        for (const SourceId source : group.sources.empty() ? map.sources(layout) : group.sources) {
            const auto wires = map.wires_of(source, layout);
            if (wires.empty()) {
                const auto mapped = map.sources(layout);
                planner.refuse("channel_map", R"(has a "channel_map" without source {}. It has {} from {} to {})",
                               source, mapped.size(), mapped.front(), mapped.back());
            }
            Value numbers = Value::list();
            for (const auto& wire : wires) {
                numbers.push(wire ? Value{wire->offline} : Value{});
            }
            if (listed.insert(source).second) {
                all.add(std::to_string(source), std::move(numbers));
            }
        }
    }
    return all;
}

/// A mask that can match nothing is a typing error. Other sources' channels may be another module's.
void check_masks(const ChannelSet& masks, const Stream& stream, const Planner& planner) {
    std::size_t most = 0;
    for (const auto* layout : layouts_of(stream)) {
        most = std::max(most, layout->channels);
    }
    for (const auto& [source, channel] : masks.channels) {
        if (channel >= most) {
            planner.refuse("masked_channels",
                           R"(masks channel {}, but a source has only {}. Offline channels need a "channel_map")",
                           channel, most);
        }
    }
}

}  // namespace

ByPlane ByPlane::read(const Value& value) {
    if (!value.is_list()) {
        return value.as_integer<std::int16_t>();
    }
    if (value.as_list().size() != plane_count) {
        throw Invalid{value.place, "must be one number, or three for the planes 0, 1 and 2, not {}",
                      value.as_list().size()};
    }
    ByPlane setting;
    std::ranges::copy(SettingType<std::vector<std::int16_t>>::read(value), setting.values.begin());
    return setting;
}

ChannelSet ChannelSet::read(const Value& value) {
    ChannelSet set;
    for (const auto& item : value.as_list()) {
        if (!item.is_object()) {
            set.channels.emplace(std::nullopt, item.as_integer<std::uint32_t>());
            continue;
        }
        require_known_keys(item, {"source", "channels"});
        for (const auto& channel : item.at("channels").as_list()) {
            set.channels.emplace(item.at("source").as_integer<SourceId>(), channel.as_integer<std::uint32_t>());
        }
    }
    return set;
}

Value ChannelSet::write() const {
    Value list = Value::list();
    std::map<SourceId, std::vector<std::uint32_t>> by_source;
    for (const auto& [source, channel] : channels) {
        source ? by_source[*source].push_back(channel) : list.push(channel);
    }
    for (const auto& [source, own] : by_source) {
        list.push(Value::object({{"source", source}, {"channels", Value::list_of(own)}}));
    }
    return list;
}

void TpgSettings::describe(Description<TpgSettings>& module) {
    module.summary("Finds hits (trigger primitives) in WIBEth and WIB2 frames.");
    module.accepts({Content::fragments});
    module
        .setting("threshold", &TpgSettings::threshold,
                 "A hit is a run of samples that are above this after the filter.")
        .at_least(0);
    module.setting("filter", &TpgSettings::filter, "What is done to a sample once its pedestal is subtracted.")
        .one_of({"none", "running_sum", "abs_running_sum"});
    module.setting("memory", &TpgSettings::memory, "For the running sums: the tenths of the last sum that are kept.");
    module.setting("scale", &TpgSettings::scale, "For the running sums: the tenths of the new sample that are added.");
    module
        .setting("pedestal_start", &TpgSettings::pedestal_start,
                 R"(Where every pedestal starts. "median" is that of the channel's first 64 samples.)")
        .at_least(0)
        .or_word("median");
    module
        .setting("accumulator_limit", &TpgSettings::accumulator_limit,
                 "The pedestal moves by 1 when the samples on one side of it outnumber the others by more than this.")
        .at_least(0)
        .at_most(32766);
    module
        .setting("freeze_pedestal_after", &TpgSettings::freeze_pedestal_after,
                 "Pedestals stand still from this long after a source's first packet.")
        .or_word("never");
    module
        .setting("channel_map", &TpgSettings::channel_map,
                 "DUNE's map, which gives each channel its offline number and its plane.")
        .existing_file();
    module.setting("masked_channels", &TpgSettings::masked_channels,
                   R"(These give no hits. Numbers as hits have them, or such as {"source": 100000, "channels": [3]}.)");
    module.setting("hot_rate", &TpgSettings::hot_rate,
                   R"(A channel with more hits than this, in data time, raises an alarm. With "max", none does.)");
    module.setting("workers", &TpgSettings::workers, "Threads, which share the sources. In line it has its reader's.")
        .at_least(1)
        .at_most(256);
}

void TpgSettings::plan(Planner& planner) const {
    require_wib_formats(planner);
    planner.require_distinct_sources(Content::fragments);
    if (std::ranges::min(threshold.values) < 0) {
        planner.refuse("threshold", R"(needs each "threshold" to be at least 0)");
    }
    if (hot_rate.of_bytes) {
        planner.refuse("hot_rate", R"(needs "hot_rate" to be a frequency, such as "10kHz")");
    }
    Stream hits = planner.merged();
    if (channel_map) {
        const auto map = read_map(*channel_map, planner);
        hits.details = Value::object({{"offline_channels", offline_channels(*map, hits, planner)}});
    } else {
        check_masks(masked_channels, hits, planner);
        for (const auto& [name, setting] : {std::pair{"threshold", threshold}, {"memory", memory}, {"scale", scale}}) {
            if (setting.differs()) {
                planner.refuse(name, R"(has a "{}" for each plane, and needs a "channel_map" to know the planes)",
                               name);
            }
        }
    }
    // A hit is known only when it ends, so it holds the watermark back for as long as it may last.
    constexpr Ticks look_ahead = longest_hit * wib::ticks_per_sample + wib::wibeth.ticks;
    for (std::size_t index = 0; index < planner.inputs().size(); ++index) {
        planner.hold(index, look_ahead, "");
    }
    planner.set_workers(workers);
    planner.reserve_plot_points(static_cast<std::uint32_t>(3 * plotted_channels(hits)));
    hits.content = Content::hits;
    hits.max_payload = most_hits_in_a_record * sizeof(Hit);
    // The volume stays that of the frames. Hits can take nine times as much, but only if nothing is left but noise.
    hits.ticks_per_sample = wib::ticks_per_sample;
    hits.delay += look_ahead;
    planner.set_output(std::move(hits));
}

HitSettings TpgSettings::hit_settings(double clock_hz) const {
    HitSettings settings{.pedestal_start = pedestal_start,
                         .accumulator_limit = accumulator_limit,
                         .freeze_after = freeze_pedestal_after ? freeze_pedestal_after->ticks(clock_hz) : end_of_time};
    if (filter != "none") {
        settings.filter = filter == "running_sum" ? HitFilter::running_sum : HitFilter::abs_running_sum;
    }
    return settings;
}

std::vector<ChannelSettings> TpgSettings::channels_of(SourceId source, const wib::Layout& layout,
                                                      const std::optional<ChannelMap>& map) const {
    ChannelMap::Wires wires = map ? map->wires_of(source, layout) : ChannelMap::Wires{};
    while (!map && wires.size() < layout.channels) {
        wires.emplace_back(ChannelMap::Wire{static_cast<std::uint32_t>(wires.size())});
    }
    std::vector<ChannelSettings> channels;
    for (const auto& wire : wires) {
        const auto [number, plane] = wire.value_or(ChannelMap::Wire{unwired});
        const bool is_masked = !wire || masked_channels.has(source, number);
        channels.push_back({number, is_masked ? ChannelSettings::masked : threshold.values.at(plane),
                            memory.values.at(plane), scale.values.at(plane)});
    }
    return channels;
}

std::vector<const wib::Layout*> layouts_of(const Stream& stream) {
    std::vector<const wib::Layout*> layouts;
    layouts.reserve(stream.groups.size());
    for (const auto& group : stream.groups) {
        layouts.push_back(wib::layout_called(group.format.name));
    }
    return layouts;
}

std::size_t plotted_channels(const Stream& stream) {
    std::size_t channels = 0;
    for (const auto& group : stream.groups) {
        channels += group.sources.empty() ? plotted_learned_channels
                                          : group.sources.size() * wib::layout_called(group.format.name)->channels;
    }
    return channels;
}

}  // namespace daqling
