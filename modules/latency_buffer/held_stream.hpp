#pragma once

#include <map>
#include <vector>

#include "daqling_core/module/counter.hpp"
#include "daqling_core/module/input.hpp"
#include "daqling_core/module/output.hpp"
#include "modules/latency_buffer/coverage.hpp"

namespace daqling {

/// One input of fragments, held in its ring.
///
/// It reads no further than a window needs, and releases up to the earliest time that can still be asked for. What
/// lies between is about one answer long however deep the ring is, so it needs no index.
class HeldStream {
public:
    HeldStream(Input& input, Counter late, Counter evicted);

    /// Reads on until the watermark is at `time`, and releases what ends by `floor`. Returns whether it got there,
    /// or to the stream's end.
    bool read_until(Ticks time, Ticks floor);
    /// Writes the fragments that overlap `window` in the order in which they came, and adds who does not cover it.
    void answer(Window window, Output& output, std::vector<Missing>& missing);

private:
    void take(const Record& record, Ticks floor);
    [[nodiscard]] bool is_fragment(const Record& record) const;

    Input& input_;
    Counter late_;
    Counter evicted_;
    std::map<SourceId, Coverage> sources_;
    Position held_from_;
    Ticks released_until_ = 0;
};

}  // namespace daqling
