#include "modules/latency_buffer/window_index.hpp"

#include <algorithm>
#include <utility>

#include "daqling_core/record/packet_format.hpp"

namespace daqling {

WindowIndex::WindowIndex(const std::vector<SourceId>& expected) {
    for (const auto id : expected) {
        sources_.try_emplace(sources_.end(), id);
    }
}

void WindowIndex::add(const Record& record, std::uint64_t position) {
    SourceIndex& source = sources_[record.source];
    prune(source);
    Entry entry{record, &record};
    if (!record.has(flag::duplicate | flag::reordered)) {
        entry.after_silence = std::exchange(source.absence, std::nullopt) == Absence::silent;
    }
    if (record.end() > floor_) {
        held_.push_back({position, record.end()});
    } else if (source.entries.empty() && !record.has(flag::duplicate | flag::reordered)) {
        source.forgotten = entry;  // The way of most records: no decision wants them.
        return;
    }
    const auto order = [](const Entry& e) { return std::pair{e.header.timestamp, e.header.sequence}; };
    if (source.entries.empty() || order(source.entries.back()) <= order(entry)) {
        source.entries.push_back(entry);
    } else {
        source.entries.insert(std::ranges::upper_bound(source.entries, order(entry), {}, order), entry);
    }
}

void WindowIndex::forget_before(Ticks time) {
    floor_ = std::max(floor_, time);
    while (!held_.empty() && held_.front().end <= floor_) {
        held_.pop_front();
    }
}

std::optional<std::uint64_t> WindowIndex::oldest_position() const {
    return held_.empty() ? std::nullopt : std::optional{held_.front().position};
}

void WindowIndex::prune(SourceIndex& source) const {
    for (; !source.entries.empty() && source.entries.front().header.end() <= floor_; source.entries.pop_front()) {
        if (!source.forgotten || source.entries.front().header.sequence > source.forgotten->header.sequence) {
            source.forgotten = source.entries.front();
        }
    }
}

void WindowIndex::look_up(Window window, bool has_ended, std::vector<const Record*>& records,
                          std::vector<Missing>& missing) {
    for (auto& [id, source] : sources_) {
        prune(source);
        std::optional<Absence> worst;
        const auto note = [&](std::optional<Absence> reason) { worst = std::max(worst, reason); };

        auto entry = std::ranges::partition_point(source.entries,
                                                  [&](const Entry& e) { return e.header.end() <= window.begin; });
        const Entry* previous = source.forgotten ? &*source.forgotten : nullptr;
        if (previous != nullptr && previous->header.end() > window.begin) {
            note(Absence::lost);  // The window begins before what its trigger had promised.
        }
        previous = entry != source.entries.begin() ? &*std::prev(entry) : previous;
        for (; entry != source.entries.end(); ++entry) {
            note(judge_gap(previous, *entry, window));
            if (entry->header.timestamp >= window.end) {
                break;
            }
            // Only among records of unequal spans can one that is given up still be here.
            if (entry->header.end() > std::max(floor_, window.begin)) {
                records.push_back(entry->record);
            }
            previous = &*entry;
        }
        if (entry == source.entries.end()) {
            note(judge_tail(source, previous, window, has_ended));
        }
        if (worst) {
            missing.push_back({id, *worst});
        }
    }
}

std::optional<Absence> WindowIndex::judge_gap(const Entry* before, const Entry& after, Window window) {
    const bool skips = before != nullptr && after.header.sequence > before->header.sequence + 1;
    if (!window.overlaps({before != nullptr ? before->header.end() : 0, after.header.timestamp})) {
        return std::nullopt;
    }
    if (after.after_silence) {
        return Absence::silent;
    }
    if (before == nullptr) {
        return Absence::not_started;
    }
    if (skips) {
        return Absence::lost;
    }
    return after.header.has(flag::resync) ? std::optional{Absence::resync} : std::nullopt;
}

std::optional<Absence> WindowIndex::judge_tail(const SourceIndex& source, const Entry* last, Window window,
                                               bool has_ended) {
    if (last != nullptr && last->header.end() >= window.end) {
        return std::nullopt;
    }
    if (source.absence == Absence::silent || last == nullptr) {
        return source.absence == Absence::silent ? Absence::silent : Absence::not_started;
    }
    if (source.absence || has_ended) {
        return source.absence.value_or(Absence::ended);
    }
    // The watermark has passed. A source of instants had nothing more to say; one of spans should have had.
    const bool follows_on = window.end - last->header.end() <= jitter_allowed(last->header.span);
    return last->header.span == 0 || follows_on ? std::nullopt : std::optional{Absence::lost};
}

}  // namespace daqling
