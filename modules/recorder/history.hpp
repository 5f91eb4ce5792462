#pragma once

#include "modules/recorder/schedule.hpp"
#include "modules/recorder/stream_chunker.hpp"

namespace daqling {

/// One input of a recorder on command. It reads on to learn the time, while the records wait in their ring. A cursor
/// follows, and passes each on to a recording or lets it go when it is too old for any command.
///
/// A recording is an unbroken stretch of the input: from the first to the last record or event that overlaps its time.
class History {
public:
    History(Input& input, Ticks length, Schedule& schedule, FileSeries& files, StreamChunker& chunker,
            Context& context);
    History(const History&) = delete;
    History& operator=(const History&) = delete;
    ~History();

    void read();
    /// Moves the cursor on, and records up to about `budget` bytes. Returns how many it recorded.
    std::uint64_t sort_out(std::uint64_t budget);

    /// How far the input has come. Nothing before its first data.
    [[nodiscard]] std::optional<Ticks> now() const;
    /// The end of the latest data that it has let go.
    [[nodiscard]] Ticks gone_until() const { return gone_until_; }
    /// How many recordings it has finished.
    [[nodiscard]] std::size_t finished() const { return finished_; }
    [[nodiscard]] Position cursor() const { return cursor_; }
    [[nodiscard]] bool ended() const { return input_.ended() && cursor_ == input_.position(); }

private:
    enum class Verdict : std::uint8_t { record, let_go, wait };

    /// The input's watermark. Events that are matched by sequence have none, so their own times stand in.
    [[nodiscard]] Ticks time_reached() const;
    [[nodiscard]] Ticks watermark() const { return input_.ended() ? end_of_time : time_reached(); }
    /// Whether the record at the cursor is this recorder's. The ring also holds what its input has passed over.
    bool is_own(const Record& record);
    /// Whether it begins something that is recorded or not as a whole, and has a time to judge that by.
    [[nodiscard]] bool is_timed(const Record& record) const;
    /// The position before which the ring is more than `eighths` full.
    [[nodiscard]] Position fuller_than(std::uint64_t eighths) const;
    Verdict judge(const Record& record);
    Verdict judge_between_recordings(const Record& record);
    void note_shortage(Ticks held);
    /// Whether something from the cursor on belongs to the time before `end`. Nothing if that is not known yet.
    std::optional<bool> has_more_before(Ticks end);
    void spare_live_producer();
    void begin_recording();
    void finish_recording();
    /// For when the cursor has caught up.
    void finish_what_is_past();

    Input& input_;
    Ticks length_;
    Schedule& schedule_;
    FileSeries& files_;
    StreamChunker& chunker_;
    Context& context_;
    std::string alarm_;
    Replica share_;  ///< Of the numbers, where replicas divide the events or decisions of one ring.

    std::optional<Ticks> first_time_;
    Ticks last_opening_ = 0;
    Ticks gone_until_ = 0;
    Position cursor_;
    Position searched_until_ = 0;
    Position record_until_ = 0;
    Position give_up_until_ = 0;
    std::size_t finished_ = 0;
    std::optional<std::uint64_t> open_event_;  ///< At the cursor, whosever it is.
    bool recording_ = false;
    bool in_event_ = false;
    bool is_short_ = false;

    Counter not_recorded_;
    Counter overrun_;
};

}  // namespace daqling
