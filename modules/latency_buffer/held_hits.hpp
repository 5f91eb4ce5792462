#pragma once

#include <functional>
#include <queue>
#include <unordered_map>

#include "modules/latency_buffer/held_stream.hpp"

namespace daqling {

/// Its share of an answer is the hits that overlap the window, by time, source and channel. Those of one time and
/// source make a record, so nothing shows of how they were batched.
class HeldHits : public HeldStream {
public:
    /// `has_fragments` says whether the buffer has a source's fragments too. They tell better what it covers.
    HeldHits(Input& input, bool evicts, std::function<bool(SourceId)> has_fragments, Context& context);

    Next next() override;
    std::size_t write_next(Output& output) override;

private:
    struct Gap {
        Window time;
        Absence reason = Absence::lost;
    };

    struct IsLater {
        bool operator()(const Hit& a, const Hit& b) const;
    };

    [[nodiscard]] Window time_of(const Hit& hit) const;
    [[nodiscard]] Window time_of(const Record& record) const override;
    void follow(const Record& record, Ticks floor) override;
    void judge(std::optional<Absence> at_least, std::vector<Missing>& missing) const override;

    std::function<bool(SourceId)> has_fragments_;
    std::unordered_map<SourceId, std::deque<Gap>> gaps_;  ///< In order of time.
    std::priority_queue<Hit, std::vector<Hit>, IsLater> unsorted_;
    std::vector<Hit> batch_;
};

}  // namespace daqling
