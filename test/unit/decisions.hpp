#pragma once

#include "test/unit/fixtures.hpp"

namespace daqling::test {

inline const Stream decision_stream{
    .content = Content::decisions, .max_payload = sizeof(Decision), .longest_window = 20};

inline Stream from_network(Stream stream) {
    stream.live = true;
    return stream;
}

inline Numbers decision_times(const TestBench& bench) {
    return column(bench.records(Kind::decision), &Header::timestamp);
}

inline Numbers decision_numbers(const TestBench& bench) {
    return column(bench.records(Kind::decision), &Header::sequence);
}

inline Numbers what_fired(const TestBench& bench) {
    Numbers masks;
    for (const auto& record : bench.records(Kind::decision)) {
        masks.push_back(record.items<Decision>().at(0).fired);
    }
    return masks;
}

inline Ticks last_watermark(const TestBench& bench) {
    const auto watermarks = bench.records(Kind::watermark);
    return watermarks.empty() ? 0 : watermarks.back().timestamp;
}

}  // namespace daqling::test
