#pragma once

#include <algorithm>
#include <deque>
#include <unordered_map>

#include "daqling_core/module/input.hpp"
#include "daqling_core/record/payloads.hpp"

namespace daqling {

/// Finds the fragments that are held in an input's ring, by source and sequence.
class FragmentStore {
public:
    /// With neither, the fragment may yet come.
    struct Result {
        const Record* fragment = nullptr;
        std::optional<Absence> absence;
    };

    explicit FragmentStore(Input& input) : input_{input}, oldest_{input.position()} {
        for (const auto id : input.sources()) {
            sources_.try_emplace(id);
        }
    }

    /// Takes in this step's batch.
    void read(Clock::time_point now) {
        while (const Record* record = input_.peek()) {
            if (is_sound(*record)) {
                Source& source = sources_[record->source];
                source.held.insert(find_in(source, record->sequence), {record->sequence, input_.position()});
                source.end = std::max(source.end, record->sequence + 1);
                furthest_end_ = std::max(furthest_end_, source.end);
                source.heard_at = last_heard_at_ = now;
            }
            input_.pop(*record);
        }
        input_.hold_from(oldest_);
    }

    /// Lets go of the oldest, until no more than `bytes` are held or the next has a sequence of `needed` or more.
    void shrink(std::uint64_t bytes, std::uint64_t needed) {
        while (input_.position() - oldest_ > bytes) {
            const Record& record = input_.held_at(oldest_);
            if (is_sound(record) && input_.picks(record)) {
                if (record.sequence >= needed) {
                    break;
                }
                Source& source = sources_[record.source];
                source.held.erase(
                    std::ranges::find(find_in(source, record.sequence), source.held.cend(), oldest_, &Held::position));
                source.kept_from = std::max(source.kept_from, record.sequence + 1);
            }
            oldest_ += record.bytes().size();
        }
        input_.hold_from(oldest_);
    }

    [[nodiscard]] Result find(SourceId id, std::uint64_t sequence) const {
        const auto known = sources_.find(id);
        if (known == sources_.end()) {
            const bool may_appear = input_.stream().learns_sources && !input_.ended();
            return may_appear ? Result{} : Result{.absence = Absence::silent};
        }
        const Source& source = known->second;
        if (const auto held = find_in(source, sequence); held != source.held.end() && held->sequence == sequence) {
            return {&input_.held_at(held->position)};
        }
        // If each event waited for a source that has died, that would stop the farm.
        const bool is_left_behind = last_heard_at_ - source.heard_at > longest_silence;
        const std::uint64_t reached = is_left_behind ? furthest_end_ : source.end;
        if (sequence < source.kept_from || saturating_add(sequence, max_disorder) < reached || input_.ended()) {
            return {.absence = Absence::lost};
        }
        return {};
    }

    /// Whether a fragment that is not there lies before what has been kept of its source.
    [[nodiscard]] bool is_too_old(SourceId id, std::uint64_t sequence) const {
        const auto known = sources_.find(id);
        return known != sources_.end() && sequence < known->second.kept_from;
    }

private:
    /// A missing fragment is lost when its source is this far ahead.
    static constexpr std::uint64_t max_disorder = 32;
    static constexpr Duration longest_silence = std::chrono::seconds{2};

    struct Held {
        std::uint64_t sequence = 0;
        Position position = 0;
    };
    struct Source {
        std::deque<Held> held;  ///< By sequence.
        std::uint64_t kept_from = 0;
        std::uint64_t end = 0;  ///< One more than the highest sequence so far.
        Clock::time_point heard_at = Clock::now();
    };

    static bool is_sound(const Record& record) {
        return record.kind == Kind::fragment && !record.has(flag::duplicate | flag::malformed);
    }

    static std::deque<Held>::const_iterator find_in(const Source& source, std::uint64_t sequence) {
        return sequence >= source.end ? source.held.end()
                                      : std::ranges::lower_bound(source.held, sequence, {}, &Held::sequence);
    }

    Input& input_;
    Position oldest_;
    std::uint64_t furthest_end_ = 0;
    Clock::time_point last_heard_at_;
    std::unordered_map<SourceId, Source> sources_;
};

}  // namespace daqling
