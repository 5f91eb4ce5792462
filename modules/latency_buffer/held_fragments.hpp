#pragma once

#include <unordered_map>

#include "modules/latency_buffer/coverage.hpp"
#include "modules/latency_buffer/held_stream.hpp"

namespace daqling {

/// Its share of an answer is the fragments that overlap the window, unchanged and in the order in which they came.
class HeldFragments : public HeldStream {
public:
    HeldFragments(Input& input, Context& context);

    [[nodiscard]] bool has_source(SourceId id) const { return sources_.contains(id); }

    Next next() override;
    std::size_t write_next(Output& output) override;

private:
    struct Source {
        Ticks learned_at = 0;  ///< The watermark when it appeared. A window that was whole by then cannot miss it.
        Coverage coverage;
    };

    [[nodiscard]] Window time_of(const Record& record) const override { return {record.timestamp, record.end()}; }
    void follow(const Record& record, Ticks floor) override;
    void fall_silent() override;
    void judge(std::optional<Absence> at_least, std::vector<Missing>& missing) const override;

    Absence at_first_;
    std::unordered_map<SourceId, Source> sources_;
    const Record* next_ = nullptr;
};

}  // namespace daqling
