#pragma once

#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "daqling_core/record/payloads.hpp"

namespace daqling {

/// Knows, for each source of one stream, which records lie in a window and whether they cover it. It holds pointers
/// to records, which must stay where they are until `oldest_position` has passed them.
class WindowIndex {
public:
    explicit WindowIndex(const std::vector<SourceId>& expected);

    /// `position` says where the record lies, and rises from call to call.
    void add(const Record& record, std::uint64_t position);
    void note_absence(SourceId source, Absence reason) { sources_[source].absence = reason; }

    /// Gives up the records that end at or before `time`.
    void forget_before(Ticks time);
    [[nodiscard]] std::optional<std::uint64_t> oldest_position() const;

    /// Appends the records that overlap `window`, by source and time, and the sources that do not cover it.
    /// All records that begin before its end must have been added, unless the stream `has_ended`.
    void look_up(Window window, bool has_ended, std::vector<const Record*>& records, std::vector<Missing>& missing);

private:
    struct Entry {
        Header header;
        const Record* record = nullptr;
        bool after_silence = false;
    };

    struct SourceIndex {
        std::deque<Entry> entries;       ///< By time.
        std::optional<Entry> forgotten;  ///< The latest of those given up.
        std::optional<Absence> absence;  ///< What has been said of the time after its latest record.
    };

    struct Held {
        std::uint64_t position;
        Ticks end;
    };

    void prune(SourceIndex& source) const;
    static std::optional<Absence> judge_gap(const Entry* before, const Entry& after, Window window);
    static std::optional<Absence> judge_tail(const SourceIndex& source, const Entry* last, Window window,
                                             bool has_ended);

    std::map<SourceId, SourceIndex> sources_;
    std::deque<Held> held_;  ///< In order of arrival.
    Ticks floor_ = 0;
};

}  // namespace daqling
