#pragma once

#include <map>
#include <set>

#include "modules/tpg/channel_tally.hpp"
#include "modules/tpg/tpg_settings.hpp"

namespace daqling {

/// Shows each channel's hit rate, pedestal and noise, and raises an alarm for one that is hot.
class ChannelMonitor {
public:
    ChannelMonitor(const TpgSettings& settings, Context& context);

    /// Shows what a source has had since the last call for it.
    void update(SourceId id, std::span<const ChannelSettings> channels, const ChannelTally::Totals& totals);
    /// Shows what all have had in the whole run.
    void finish();

private:
    struct Source {
        std::size_t first_point = 0;
        std::vector<ChannelSettings> channels;
        ChannelTally::Totals totals;
    };

    Source& find_or_add(SourceId id, std::span<const ChannelSettings> channels);
    void show(const Source& source, const ChannelTally::Totals& from, const ChannelTally::Totals& to);
    void judge(SourceId source, std::uint32_t channel, double hits, double seconds);
    [[nodiscard]] double seconds_of(std::uint64_t samples) const;

    Context& context_;
    bool has_map_;
    double hot_rate_;
    Plot hit_rate_;
    Plot pedestal_;
    Plot noise_;
    Counter hot_count_;
    std::map<SourceId, Source> sources_;
    std::map<SourceId, std::size_t> first_points_;  ///< Of the sources that are known before the run.
    std::size_t next_point_ = 0;
    std::set<std::pair<SourceId, std::uint32_t>> hot_;
    std::set<std::pair<SourceId, std::uint32_t>> named_;  ///< Those that have had an alarm of their own.
    std::size_t hot_without_name_ = 0;
};

}  // namespace daqling
