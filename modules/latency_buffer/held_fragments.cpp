#include "modules/latency_buffer/held_fragments.hpp"

namespace daqling {

HeldFragments::HeldFragments(Input& input, Context& context)
    : HeldStream{input, input.stream().live, context},
      at_first_{has_joined_late(input) ? Absence::lost : Absence::not_started} {
    for (const auto id : input.sources()) {
        sources_.try_emplace(id, 0, Coverage{at_first_});
    }
}

HeldStream::Next HeldFragments::next() {
    next_ = find();
    if (next_ != nullptr) {
        return {Next::State::ready, next_->timestamp};
    }
    return is_whole() ? Next{} : Next{Next::State::awaited, found_until()};
}

std::size_t HeldFragments::write_next(Output& output) {
    output.write(*next_);
    pass(*next_);
    return next_->bytes().size();
}

void HeldFragments::follow(const Record& record, Ticks floor) {
    auto entry = sources_.find(record.source);
    if (entry == sources_.end()) {
        entry = sources_.try_emplace(record.source, input().stated_watermark(), Coverage{at_first_}).first;
    }
    Coverage& coverage = entry->second.coverage;
    if (record.is_data()) {
        coverage.forget_before(floor);
        coverage.add(record);
    } else {
        coverage.note_absence(record.as<Absence>());
    }
}

void HeldFragments::fall_silent() {
    for (auto& [id, source] : sources_) {
        source.coverage.note_absence(Absence::silent);
    }
}

void HeldFragments::judge(std::optional<Absence> at_least, std::vector<Missing>& missing) const {
    const bool has_ended = input().stated_watermark() < window().end;
    for (const auto& [id, source] : sources_) {
        auto reason = source.coverage.judge(window(), has_ended);
        if (reason && !is_loss(*reason) && has_ended && input().broken_off()) {
            reason = Absence::silent;
        }
        reason = std::max(reason, at_least);
        if (reason && source.learned_at < window().end && input().stream().expects(id)) {
            missing.push_back({id, *reason});
        }
    }
}

}  // namespace daqling
