#pragma once

#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "daqling_core/module/module.hpp"

namespace daqling {

/// What a `FragmentSource` gives.
struct FragmentStream {
    std::vector<SourceId> sources{0};
    std::uint32_t max_size = 64U << 10U;  ///< Of a payload, in bytes.
    /// Its clock is the stream's. If it says where a payload has its source, sequence or time, they are read from
    /// there.
    PacketFormat format;

    /// For the module's `plan`.
    void plan(Planner& planner) const;
};

/// Whose a fragment is, and when.
struct Stamp {
    std::optional<SourceId> source;         ///< Without it, the first of the stream's.
    std::optional<std::uint64_t> sequence;  ///< Without it, the source's next. Those left out count as lost.
    std::optional<Ticks> timestamp;         ///< Without it, now, in ticks since 1970.
};

/// A source that leaves its accounts and its watermarks to the framework. Its `plan` calls that of a `FragmentStream`.
class FragmentSource : public Module {
public:
    static constexpr bool has_inputs = false;

    explicit FragmentSource(Context& context);

    /// Writes a batch. It is not called while the run is paused.
    virtual Progress generate() = 0;
    /// Called once, after `generate` is done or when the run is stopped.
    virtual void finish() {}

    Progress step(Context& context) final;

    /// Waits while the ring is full. Throws if the stream has no such source, or no room for such a payload.
    void write(const Stamp& stamp, std::span<const std::byte> payload);
    /// Promises that no source will give anything earlier. Without this, time waits for the slowest source.
    void advance(Ticks time) { promised_ = std::max(promised_, time); }

private:
    struct Origin {
        SourceCounters account;
        SequenceTracker tracker;
        std::uint64_t next_sequence = 0;
        Ticks reached = 0;
        std::vector<std::byte> suspect;
    };

    Ticks read_clock();
    void deliver(SourceId id, Origin& origin, const Placement& placement, std::span<const std::byte> payload);
    void write_watermark();
    void close_accounts();

    Context& context_;
    Output& output_;
    const SourceGroup& group_;
    std::unordered_map<SourceId, Origin> origins_;
    Ticks promised_ = 0;
    std::uint64_t bytes_since_watermark_ = 0;
    Counter malformed_;
};

/// The source that `FragmentSource::write` would take a fragment to be of. It throws what that would.
SourceId check_fragment(const Stream& stream, const Stamp& stamp, std::span<const std::byte> payload);

}  // namespace daqling
