#pragma once

#include <array>
#include <set>

#include "daqling_core/module/module.hpp"
#include "modules/hit_finder/hit_settings.hpp"
#include "modules/tpg/channel_map.hpp"

namespace daqling {

/// One number for all planes, or one for each.
struct ByPlane {
    std::array<std::int16_t, plane_count> values{};

    constexpr ByPlane(std::int16_t value = 0) { values.fill(value); }

    [[nodiscard]] bool differs() const { return values != ByPlane{values[0]}.values; }
    static ByPlane read(const Value& value);
    [[nodiscard]] Value write() const { return differs() ? Value::list_of(values) : Value{values[0]}; }
};

/// Channels, as hits call them: of any source, or of one.
struct ChannelSet {
    std::set<std::pair<std::optional<SourceId>, std::uint32_t>> channels;

    [[nodiscard]] bool has(SourceId source, std::uint32_t channel) const {
        return channels.contains({std::nullopt, channel}) || channels.contains({source, channel});
    }
    static ChannelSet read(const Value& value);
    [[nodiscard]] Value write() const;
};

template <>
struct SettingType<ByPlane> : SelfDescribing<ByPlane> {
    static std::string name() { return "integer, or one for each plane"; }
};

template <>
struct SettingType<ChannelSet> : SelfDescribing<ChannelSet> {
    static std::string name() { return "list of channels"; }
};

struct TpgSettings {
    ByPlane threshold = ChannelSettings{}.threshold;
    std::string filter = "none";
    ByPlane memory = ChannelSettings{}.memory;
    ByPlane scale = ChannelSettings{}.scale;
    std::optional<std::int16_t> pedestal_start;
    std::int16_t accumulator_limit = HitSettings{}.accumulator_limit;
    std::optional<DataSpan> freeze_pedestal_after;
    std::optional<std::filesystem::path> channel_map;
    ChannelSet masked_channels;
    Rate hot_rate{1e4};
    std::uint32_t workers = 1;

    static void describe(Description<TpgSettings>& module);
    void plan(Planner& planner) const;

    [[nodiscard]] HitSettings hit_settings(double clock_hz) const;
    /// Empty for a source that is not in the map.
    [[nodiscard]] std::vector<ChannelSettings> channels_of(SourceId source, const wib::Layout& layout,
                                                           const std::optional<ChannelMap>& map) const;
};

/// The number of a channel that the map leaves out. It is masked.
inline constexpr std::uint32_t unwired = std::numeric_limits<std::uint32_t>::max();
/// The most hits in one record.
inline constexpr std::size_t most_hits_in_a_record = 2048;

/// Those of the formats that the inputs have.
std::vector<const wib::Layout*> layouts_of(const Stream& stream);
/// How many channels the plots have room for.
std::size_t plotted_channels(const Stream& stream);

}  // namespace daqling
