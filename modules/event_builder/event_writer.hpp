#pragma once

#include <set>
#include <vector>

#include "daqling_core/ring/prefetch.hpp"
#include "modules/event_builder/builder_settings.hpp"
#include "modules/loss_tally/loss_tally.hpp"

namespace daqling {

/// Writes a builder's events a record at a time, with what belongs in none between them, and keeps its accounts.
class EventWriter {
public:
    /// Of the events that it is given, it writes those that `share` takes.
    EventWriter(const BuilderSettings& settings, Context& context, Replica share);

    [[nodiscard]] bool is_open() const { return is_open_; }
    [[nodiscard]] std::uint64_t number() const { return number_; }

    void open(std::uint64_t number, Ticks time, std::span<const std::byte> opening);

    void add(const Header& header, std::span<const std::byte> payload) {
        if (is_ours_) {
            // The header is left as it is: changing a copy would make the next load wait for the ring's memory.
            std::byte* room = output_.reserve(payload.size()).data();
            prefetch_ahead<true>(room, payload.size());
            std::memcpy(room, payload.data(), payload.size());
            output_.commit(header);
        } else if (left_to_replicas_) {
            ++*left_to_replicas_;
        }
    }

    /// Whether an event whose fragments take so much of the ring can be written without waiting. The closing record's
    /// header is the one that `Output::has_room` adds.
    [[nodiscard]] bool has_room(std::size_t bytes) {
        return bytes <= output_.ring_bytes() / 2 && output_.has_room(bytes + record_stride(sizeof(EventOpening)));
    }

    void add_all(std::span<const Record* const> fragments, std::size_t bytes) {
        if (is_ours_) {
            output_.write_all(fragments, bytes);
        } else if (left_to_replicas_) {
            *left_to_replicas_ += fragments.size();
        }
    }

    /// For a record that is flagged as a duplicate, and else for a late one. Its sequence says whose it is to write.
    void put_aside(Header header, std::span<const std::byte> payload);

    /// Whether an event with so many sources is complete, whoever else is missing.
    [[nodiscard]] bool suffices(std::size_t sources) const { return min_sources_ && sources >= *min_sources_; }
    /// Empties `missing`.
    void close(Ticks time, std::vector<Missing>& missing);

    /// Says that an event has not waited for all that might come, so that the result may depend on timing.
    void note_impatience(std::string_view why) { impatience_ = why; }
    void finish();

private:
    struct Aside {
        Header header;
        std::vector<std::byte> payload;
    };

    void account_for(std::span<const Missing> missing);
    void report_impatience();

    Context& context_;
    Output& output_;
    Replica share_;
    std::optional<std::uint32_t> min_sources_;
    bool is_open_ = false;
    bool is_ours_ = true;
    std::uint64_t number_ = 0;
    std::vector<Aside> aside_;  ///< What came while an event was open.
    LossTally losses_;
    std::set<SourceId> silent_;
    std::string_view impatience_;
    bool has_reported_impatience_ = false;

    Counter events_;
    Counter incomplete_;
    Counter cut_;
    Counter with_loss_;
    Counter late_;
    Counter duplicate_;
    std::optional<Counter> left_to_replicas_;
};

}  // namespace daqling
