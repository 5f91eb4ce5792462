#pragma once

#include <map>

#include "daqling_core/module/module.hpp"

namespace daqling {

enum class Match : std::uint8_t { decision, sequence, timestamp };

/// What to add to the time of some sources, as {"7": 12, "8": "-25ns"}.
struct SourceOffsets {
    struct Offset {
        DataSpan span;
        bool is_negative = false;
    };

    std::map<SourceId, Offset> offsets;

    [[nodiscard]] std::int64_t of(SourceId source, double clock_hz) const;
    /// The lowest and the highest, of these and 0.
    [[nodiscard]] std::pair<std::int64_t, std::int64_t> extremes(double clock_hz) const;

    static SourceOffsets read(const Value& value);
    [[nodiscard]] Value write() const;
};

template <>
struct SettingType<SourceOffsets> : SelfDescribing<SourceOffsets> {
    static std::string name() { return "data time by source"; }
};

struct BuilderSettings {
    std::string match = "auto";
    std::optional<DataSpan> window;
    std::optional<Duration> timeout;
    std::optional<std::uint32_t> min_sources;
    SourceOffsets offsets;
    std::uint32_t max_disorder = 32;

    [[nodiscard]] Match match_with(bool has_decisions) const {
        if (match == "decision" || (match == "auto" && has_decisions)) {
            return Match::decision;
        }
        return match == "timestamp" ? Match::timestamp : Match::sequence;
    }
};

/// Whether two inputs are replicas of one module that share out the events of the same sources.
inline bool share_events(const Input& one, const Input& other) {
    return !one.replica_of().empty() && one.replica_of() == other.replica_of();
}

}  // namespace daqling
