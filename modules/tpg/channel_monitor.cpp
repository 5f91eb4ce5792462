#include "modules/tpg/channel_monitor.hpp"

namespace daqling {
namespace {

/// Fewer hits than this may be one shower.
constexpr double fewest_hits_for_alarm = 100;
/// In a storm, one alarm stands for all further channels.
constexpr std::size_t most_named_channels = 16;
constexpr std::string_view storm_alarm = "more hot channels";

PlotAxes channel_axes(bool has_map, Context& context, std::string y_label) {
    return {has_map ? "offline channel" : "channel, source after source", std::move(y_label),
            plotted_channels(context.output().stream())};
}

}  // namespace

ChannelMonitor::ChannelMonitor(const TpgSettings& settings, Context& context)
    : context_{context},
      has_map_{settings.channel_map.has_value()},
      hot_rate_{settings.hot_rate.per_second},
      hit_rate_{context.plot("hit_rate", channel_axes(has_map_, context, "hits per second of data time"))},
      pedestal_{context.plot("pedestal", channel_axes(has_map_, context, "pedestal, ADC counts"))},
      noise_{context.plot("noise", channel_axes(has_map_, context, "RMS noise, ADC counts"))},
      hot_count_{context.counter("hot_channels")} {
    for (const auto& group : context.output().stream().groups) {
        for (const SourceId source : group.sources) {
            first_points_[source] = wib::layout_called(group.format.name)->channels;
        }
    }
    for (auto& [source, point] : first_points_) {
        const std::size_t channels = std::exchange(point, next_point_);
        next_point_ += channels;
    }
}

ChannelMonitor::Source& ChannelMonitor::find_or_add(SourceId id, std::span<const ChannelSettings> channels) {
    const auto [place, is_new] = sources_.try_emplace(id);
    Source& source = place->second;
    if (is_new) {
        const auto known = first_points_.find(id);
        source.first_point =
            known != first_points_.end() ? known->second : std::exchange(next_point_, next_point_ + channels.size());
        source.channels.assign(channels.begin(), channels.end());
        source.totals.channels.resize(channels.size());
    }
    return source;
}

void ChannelMonitor::update(SourceId id, std::span<const ChannelSettings> channels,
                            const ChannelTally::Totals& totals) {
    Source& source = find_or_add(id, channels);
    if (totals.samples == source.totals.samples) {
        return;
    }
    show(source, source.totals, totals);
    for (std::size_t index = 0; index < channels.size(); ++index) {
        judge(id, channels[index].number,
              static_cast<double>(totals.channels[index].hits - source.totals.channels[index].hits),
              seconds_of(totals.samples - source.totals.samples));
    }
    source.totals = totals;
}

void ChannelMonitor::finish() {
    for (const auto& [id, source] : sources_) {
        show(source, {0, std::vector<ChannelTally::Channel>(source.channels.size())}, source.totals);
    }
}

void ChannelMonitor::show(const Source& source, const ChannelTally::Totals& from, const ChannelTally::Totals& to) {
    for (std::size_t index = 0; index < source.channels.size(); ++index) {
        const std::size_t point = source.first_point + index;
        const std::uint32_t number = source.channels[index].number;
        if (point >= hit_rate_.size() || number == unwired || to.samples == from.samples) {
            continue;
        }
        const double x = has_map_ ? number : static_cast<double>(point);
        const auto& before = from.channels[index];
        const auto& now = to.channels[index];
        hit_rate_.set(point, x, static_cast<double>(now.hits - before.hits) / seconds_of(to.samples - from.samples));
        pedestal_.set(point, x, now.pedestal);
        const auto squares = now.quiet.count > before.quiet.count ? now.quiet - before.quiet : now.busy - before.busy;
        if (squares.count > 0) {
            noise_.set(point, x, std::sqrt(squares.sum / squares.count));
        }
    }
}

void ChannelMonitor::judge(SourceId source, std::uint32_t channel, double hits, double seconds) {
    const std::pair key{source, channel};
    const double allowed = hot_rate_ * seconds;
    const bool heats = hits > allowed && hits >= fewest_hits_for_alarm && hot_.insert(key).second;
    const bool cools = hits <= allowed / 2 && hot_.erase(key) > 0;
    if (!heats && !cools) {
        return;
    }
    hot_count_.set(hot_.size());
    if (heats && named_.size() < most_named_channels) {
        named_.insert(key);
    }
    if (!named_.contains(key)) {
        hot_without_name_ = heats ? hot_without_name_ + 1 : hot_without_name_ - 1;
        hot_without_name_ > 0 ? context_.raise_alarm(storm_alarm, R"(more channels are hot. See the plot "hit_rate")")
                              : context_.clear_alarm(storm_alarm);
        return;
    }
    const std::string name = fmt::format("hot channel {} of source {}", channel, source);
    if (cools) {
        context_.clear_alarm(name);
    } else {
        context_.raise_alarm(name, fmt::format(R"(channel {} of source {} is hot, with {:.0f} hits a second. )"
                                               R"("masked_channels" can leave it out)",
                                               channel, source, hits / seconds));
    }
}

double ChannelMonitor::seconds_of(std::uint64_t samples) const {
    return static_cast<double>(samples * wib::ticks_per_sample) / context_.output().stream().clock_hz;
}

}  // namespace daqling
