#pragma once

#include <map>

#include "daqling_core/module/module.hpp"

namespace daqling {

/// From how many events each source is missing through a loss.
class LossTally {
public:
    void add(SourceId source) { ++losses_[source]; }

    /// At the end of a run of so many events.
    void report(Context& context, std::uint64_t events) const {
        constexpr std::size_t most_named = 10;
        std::size_t named = 0;
        for (const auto& [source, count] : losses_) {
            if (++named > most_named) {
                context.report(Effect::loss,
                               fmt::format("{} more sources are missing from events", losses_.size() - most_named));
                break;
            }
            context.report(Effect::loss,
                           fmt::format("source {} is missing from {} of {} events", source, count, events));
        }
    }

private:
    std::map<SourceId, std::uint64_t> losses_;
};

}  // namespace daqling
