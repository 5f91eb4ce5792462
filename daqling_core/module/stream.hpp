#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "daqling_core/config/value.hpp"
#include "daqling_core/module/data_volume.hpp"
#include "daqling_core/record/packet_format.hpp"
#include "daqling_core/record/record.hpp"

namespace daqling {

/// What a stream carries. A module tells its inputs apart by this.
enum class Content : std::uint8_t {
    fragments,
    hits,
    decisions,
    answers,  ///< A buffer's share of each event, framed as an event is.
    events,
    histograms,
};

std::string name_of(Content content);

/// Whether its fragments lie between openings and closings.
constexpr bool is_framed(Content content) { return content == Content::answers || content == Content::events; }

/// How many sources a stream may learn during a run.
inline constexpr std::uint32_t max_learned_sources = 4096;

/// Sources that send one format.
struct SourceGroup {
    PacketFormat format;
    std::vector<SourceId> sources;  ///< Those known before the run, in order.
    /// Those that an event needs to be complete, in order. Without this, it needs every source that has appeared.
    std::optional<std::vector<SourceId>> expected;
};

/// The description that travels with a stream: to the modules that read it, and into the run file.
struct Stream {
    Content content = Content::fragments;
    double clock_hz = 1e9;
    /// The sources whose data the stream holds, or was made from.
    std::vector<SourceGroup> groups;
    /// Of answers and events: the module whose decisions they follow.
    std::string trigger;
    /// Its writer cannot wait: when the ring is full, it drops.
    bool live = false;
    /// Sources beyond those of `groups` may appear during a run.
    bool learns_sources = false;

    // From these the plan sizes rings.
    std::uint32_t max_payload = 0;  ///< Of any record, markers included.
    DataVolume volume;              ///< Of a stream of fragments or hits.
    Ticks delay = 0;                ///< How far its watermark may trail that of the sources.
    Ticks longest_window = 0;       ///< Of a stream of decisions.
    /// Of decisions: no window begins more than this before the end of an earlier one, and the watermark that
    /// follows each decision says so.
    Ticks longest_overlap = end_of_time;

    /// Of hits: the ticks that each of their samples takes. With 0, a hit is an instant.
    Ticks ticks_per_sample = 0;

    /// What else its readers need to know, in its writer's own terms. Null, or an object.
    Value details;

    /// The sources of all groups, in order.
    [[nodiscard]] std::vector<SourceId> sources() const;
    /// With those that it may learn.
    [[nodiscard]] std::size_t most_sources() const {
        return sources().size() + (learns_sources ? max_learned_sources : 0);
    }
    [[nodiscard]] bool expects(SourceId source) const;

    static Stream read(const Value& value);
    [[nodiscard]] Value write() const;
};

/// Source ids as a setting: a list, or a count n that means 0 to n-1.
struct SourceList {
    std::vector<SourceId> ids;  ///< In order, each once.

    static SourceList read(const Value& value);
    [[nodiscard]] Value write() const { return Value::list_of(ids); }
};

}  // namespace daqling
