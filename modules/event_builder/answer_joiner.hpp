#pragma once

#include "modules/event_builder/event_writer.hpp"

namespace daqling {

/// Builds by decision: joins the answers of buffers, or the events of other builders. It passes them on a record at a
/// time. A decision stays in its ring until its event is out, which is what holds a trigger back.
class AnswerJoiner {
public:
    AnswerJoiner(const BuilderSettings& settings, Context& context);

    Progress step();

private:
    enum class Stage : std::uint8_t { awaited, answering, answered, absent };

    struct Buffer {
        Input* input;
        std::vector<SourceId> expected;
        Stage stage = Stage::awaited;
        Position last_position = 0;
        Duration quiet_since{};
        bool has_timed_out = false;  ///< It is not waited for again until it has written something.
    };

    /// Takes the event as far as the answers allow. Returns whether it is out.
    bool build(const Record& decision);
    /// Returns whether it has begun its answer, or never will, or has had its time.
    bool look_for_answer(Buffer& buffer, const Record& decision);
    /// Returns whether there is no more to come from it for this decision.
    bool copy_answer(Buffer& buffer);
    /// Passes on what it has for decisions before `decision`. Returns the opening of its next answer, if any.
    const Record* pass_on_late_answers(Buffer& buffer, std::uint64_t decision);
    bool is_answered_by_another(const Buffer& buffer, std::uint64_t decision);
    bool is_overdue(Buffer& buffer);
    void close(const Record& decision);

    Context& context_;
    std::optional<Duration> timeout_;
    bool counts_sources_;
    Input& decisions_;
    std::vector<Buffer> buffers_;
    EventWriter events_;
    std::uint64_t next_decision_ = 0;
    std::optional<Duration> wake_after_;

    // Of the event in hand:
    bool has_begun_ = false;
    std::vector<Missing> missing_;
    std::set<SourceId> present_;
};

}  // namespace daqling
