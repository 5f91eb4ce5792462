#pragma once

#include <vector>

#include "daqling_core/module/spec.hpp"

namespace daqling {

/// Which records of a ring are for one input: those of the sources that it picks, within its replica's share.
class Selection {
public:
    explicit Selection(const InputSpec& input);

    /// Whether that is all of them.
    [[nodiscard]] bool is_whole() const { return picked_.empty() && share_.rule == Share::Rule::all; }
    /// For the record that follows those that have passed.
    [[nodiscard]] bool shows(const Record& record) const { return is_in_share(record) && has_source_of(record); }
    /// Whether the record's source is the input's, or it has none.
    [[nodiscard]] bool has_source_of(const Record& record) const;

    /// To be called for each record, shown or not.
    void pass(const Record& record) {
        if (record.kind == Kind::event_open) {
            event_ = is_in_share(record) ? Event::own : Event::others;
        } else if (record.kind == Kind::event_close) {
            event_ = Event::none;
        }
    }

private:
    enum class Event : std::uint8_t { none, own, others };

    [[nodiscard]] bool is_in_share(const Record& record) const;

    std::vector<SourceId> picked_;
    Share share_;
    std::vector<SourceId> known_;
    Event event_ = Event::none;
};

}  // namespace daqling
