#pragma once

#include <queue>

#include "modules/event_builder/event_writer.hpp"
#include "modules/event_builder/lane.hpp"
#include "modules/event_builder/row_finder.hpp"
#include "modules/event_builder/slip_watch.hpp"

namespace daqling {

/// Builds by sequence or by time.
///
/// It has one event in hand, that of the lowest key it knows. It reads its inputs in turn, each only as far as it must
/// to be sure that this has no more for the event, and waits where it cannot yet. So what it has read when an event
/// leaves follows from the data alone, and with it the result. Only `may_give_up` looks at the wall clock.
///
/// Fragments wait in their rings until their event is whole. When a ring cannot hold that much, or an input has events
/// of its own, the event is opened early and the rest passes through.
class Matcher {
public:
    Matcher(const BuilderSettings& settings, Context& context, Match match);

    Progress step();

private:
    /// A fragment that has been read and is held.
    struct Piece {
        Key key;
        MatchedSource* source;
        std::uint64_t number;  ///< In its lane.

        [[nodiscard]] const Record& record() const {
            return source->lane->input.held_at(source->lane->position_of(number));
        }
        /// Of two with one key, the first to come is no duplicate.
        bool operator>(const Piece& other) const { return key != other.key ? key > other.key : number > other.number; }
    };

    enum class Outcome : std::uint8_t {
        settled,       ///< It has no more for the event.
        blocked,       ///< It has to be waited for.
        wants_opening  ///< It can go on only once the event is open.
    };

    /// Returns whether to call it again.
    bool build();
    /// Whether no earlier event than the one in hand can come.
    [[nodiscard]] bool is_certain() const { return events_.is_open() || is_next(first_); }
    [[nodiscard]] bool is_next(Key key) const;
    bool offers_next(Lane& lane) const;
    void state_watermark();
    Outcome read_fragments(Lane& lane);
    /// For a lane that is full. Empty if it can read on.
    std::optional<Outcome> make_room(Lane& lane);
    bool is_settled(Lane& lane);
    [[nodiscard]] bool is_settled(const MatchedSource& source) const;
    void take(Lane& lane, const Record& record);
    void take_watermarks(Lane& lane);
    Outcome read_events(Lane& lane);
    std::optional<Outcome> meet_opening(Lane& lane, const Record& opening);
    void copy_from_event(Lane& lane, const Record& record);
    bool is_next_with_a_replica(const Lane& lane);

    // matcher_rows.cpp
    void build_rows();
    /// Returns whether there may be more.
    bool build_some_rows(std::uint64_t number);

    // matcher_keys.cpp
    MatchedSource& source_of(Lane& lane, SourceId id);
    MatchedSource& add_source(Lane& lane, SourceId id);
    Key key_of(MatchedSource& source, Lane& lane, const Header& header);
    Key time_of(Lane& lane, Ticks ticks);
    /// Nothing more will come from it before this time.
    Key floor_of(Lane& lane);
    void fix_numbering();
    /// Whether its headers need no change.
    [[nodiscard]] bool is_in_line(const MatchedSource& source) const {
        return source.offset == 0 && source.lane->has_events_clock() &&
               source.lane->time_shift.value_or(0) + time_lift_ == 0 &&
               (by_time_ || source.shift + lift_.value_or(0) == 0);
    }
    /// With the sequence and the time that it has among the others.
    [[nodiscard]] Header lined_up(const MatchedSource& source, const Lane& lane, Header header) const;

    // matcher_patience.cpp
    bool may_give_up(Lane& lane);
    [[nodiscard]] Duration patience_with(const Lane& lane) const;
    /// Since when something has been ready that waits for this lane.
    std::optional<Duration> waiting_since(const Lane& lane);
    /// Since when it has not been heard from, as far as that matters to the event. Empty if it is never timed out.
    [[nodiscard]] std::optional<Duration> quiet_since(const Lane& lane) const;

    // matcher_events.cpp
    [[nodiscard]] bool has_event() const { return first_ != highest_key; }
    [[nodiscard]] Key last() const { return first_ + window_; }
    /// Its members go back to waiting.
    void drop_event();
    void begin_event(Key key, const Lane& lane, Position position);
    void begin_from_waiting();
    void join(const Piece& piece);
    void open();
    void write(const Piece& piece);
    void write(MatchedSource& source, const Lane& lane, const Record& record);
    void put_aside(const Piece& piece, std::uint16_t flags);
    void close();
    void list_missing();
    /// Those that another builder did without, by its own `min_sources`.
    void list_unnamed(const Lane& lane);
    void look_for_slips();
    void report_slip(const SlipWatch::Change& change);

    Context& context_;
    BuilderSettings settings_;
    bool by_time_;
    double clock_hz_;
    Key window_;
    Key lowest_offset_;
    EventWriter events_;
    SlipWatch slips_;
    RowFinder rows_;
    std::optional<Counter> slipped_;
    std::set<SourceId> named_slips_;
    std::deque<Lane> lanes_;
    std::deque<MatchedSource> sources_;
    std::unordered_map<SourceId, MatchedSource*> by_id_;
    std::priority_queue<Piece, std::vector<Piece>, std::greater<>> waiting_;

    /// The key of the last fragment read, and the range of the first: later sources are lined up with these.
    std::optional<Key> reference_;
    Key reference_range_ = 0;
    /// By sequence, the same for the clocks.
    std::optional<Key> time_reference_;
    Key time_reference_range_ = 0;
    Key time_lift_ = 0;
    std::optional<Key> lift_;  ///< What makes a key an event's number or time. It is fixed when first needed.
    Key done_ = lowest_key;    ///< Events up to this key have left.
    std::uint64_t count_ = 0;
    Duration now_{};
    std::optional<Duration> wake_after_;

    // Of the event in hand:
    std::uint64_t serial_ = 1;  ///< Changes with the event.
    Key first_ = highest_key;
    const Lane* begun_by_ = nullptr;
    Position begun_at_ = 0;
    std::optional<Duration> arrived_at_;
    std::vector<Piece> members_;  ///< Until it is open.
    std::size_t present_ = 0;
    Window extent_;
    std::vector<SlipWatch::Stamp> stamps_;
    Ticks latest_stamp_ = 0;
    std::vector<Missing> missing_;
};

}  // namespace daqling
