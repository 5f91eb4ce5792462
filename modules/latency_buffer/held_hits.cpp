#include "modules/latency_buffer/held_hits.hpp"

#include <algorithm>
#include <tuple>

namespace daqling {

bool HeldHits::IsLater::operator()(const Hit& a, const Hit& b) const {
    return std::tie(a.time_start, a.source, a.channel) > std::tie(b.time_start, b.source, b.channel);
}

HeldHits::HeldHits(Input& input, bool evicts, std::function<bool(SourceId)> has_fragments, Context& context)
    : HeldStream{input, evicts, context}, has_fragments_{std::move(has_fragments)} {
    for (const auto id : input.sources()) {
        gaps_.try_emplace(id);
    }
}

Window HeldHits::time_of(const Hit& hit) const {
    const Ticks length = std::max<Ticks>(1, hit.samples_over * input().stream().ticks_per_sample);
    return {hit.time_start, saturating_add(hit.time_start, length)};
}

Window HeldHits::time_of(const Record& record) const {
    Window all{record.timestamp, saturating_add(record.timestamp, 1)};
    for (const Hit& hit : record.items<Hit>()) {
        all = {std::min(all.begin, hit.time_start), std::max(all.end, time_of(hit).end)};
    }
    return all;
}

HeldStream::Next HeldHits::next() {
    const auto first_is_certain = [&] { return !unsorted_.empty() && unsorted_.top().time_start < found_until(); };
    while (const Record* record = first_is_certain() ? nullptr : find()) {
        for (const Hit& hit : record->items<Hit>()) {
            if (time_of(hit).overlaps(window())) {
                unsorted_.push(hit);
            }
        }
        pass(*record);
    }
    if (first_is_certain() || (is_whole() && !unsorted_.empty())) {
        return {Next::State::ready, unsorted_.top().time_start};
    }
    return is_whole() ? Next{} : Next{Next::State::awaited, found_until()};
}

std::size_t HeldHits::write_next(Output& output) {
    const std::size_t most = output.stream().max_payload / sizeof(Hit);
    const Hit first = unsorted_.top();
    batch_.clear();
    do {
        batch_.push_back(unsorted_.top());
        unsorted_.pop();
    } while (batch_.size() < most && !unsorted_.empty() && unsorted_.top().time_start == first.time_start &&
             unsorted_.top().source == first.source);
    const auto bytes = std::as_bytes(std::span{batch_});
    output.write({.kind = Kind::hits, .source = first.source, .timestamp = first.time_start}, bytes);
    return record_stride(bytes.size());
}

void HeldHits::follow(const Record& record, Ticks floor) {
    auto& gaps = gaps_[record.source];
    while (!gaps.empty() && gaps.front().time.end <= floor) {
        gaps.pop_front();
    }
    const bool is_absent = !gaps.empty() && gaps.back().time.end == end_of_time;
    if (record.is_data()) {
        // A hit that was cut short may come after the absence that cut it.
        if (is_absent && record.timestamp >= gaps.back().time.begin) {
            gaps.back().time.end = record.timestamp;
        }
    } else if (!is_absent) {
        // Hits do not show when a source is back. After a silence that takes the next hit; other holes count as short.
        const auto reason = record.as<Absence>();
        const bool lasts = reason == Absence::silent || reason == Absence::ended;
        gaps.push_back({{record.timestamp, lasts ? end_of_time : saturating_add(record.timestamp, 1)}, reason});
    }
}

void HeldHits::judge(std::optional<Absence> at_least, std::vector<Missing>& missing) const {
    if (input().stated_watermark() < window().end && (is_silent() || input().broken_off())) {
        at_least = Absence::silent;
    }
    for (const auto& [id, gaps] : gaps_) {
        auto reason = at_least;
        auto gap = std::ranges::partition_point(gaps, [&](const Gap& each) { return each.time.end <= window().begin; });
        for (; gap != gaps.end() && gap->time.begin < window().end && !has_fragments_(id); ++gap) {
            reason = std::max(reason, std::optional{gap->reason});
        }
        if (reason && input().stream().expects(id)) {
            missing.push_back({id, *reason});
        }
    }
}

}  // namespace daqling
