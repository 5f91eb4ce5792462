// Records that a file or a link may bring, for the modules that look into them. A trigger board's packets are among
// them.

#include "daqling_core/module/test_bench.hpp"
#include "test/fuzz/target.hpp"

namespace daqling::fuzz {
namespace {

struct Consumer {
    const char* type;
    const char* settings;
    std::vector<Stream> inputs;
};

const std::vector<Consumer>& consumers() {
    const auto stream = [](Content content, const PacketFormat& format, SourceId source = 0) {
        return Stream{.content = content,
                      .clock_hz = format.clock_hz,
                      .groups = {{format, {source}}},
                      .trigger = content == Content::answers ? "input1" : "",
                      .max_payload = format.fixed_size.value_or(64),
                      .longest_window = 20};
    };
    static const auto all = [&]() -> std::vector<Consumer> {
        const Stream fragments = stream(Content::fragments, {.span = 10});
        const Stream others = stream(Content::fragments, {.span = 10}, 1);
        const Stream hits = stream(Content::hits, {});
        const Stream decisions = stream(Content::decisions, {});
        return {{"external_trigger",
                 R"({"field": {"offset": 1, "bytes": 2}, "mask": 6, "offset": -3})",
                 {fragments, others}},
                {"tpg", "{}", {stream(Content::fragments, read_format("wibeth"))}},
                {"tpg", "{}", {stream(Content::fragments, read_format("wib2"))}},
                {"histogram", R"({"layout": "hits", "channels": 4, "bins": 4})", {hits}},
                {"multiplicity_trigger", R"({"min_hits": 2, "window": 10})", {hits}},
                {"trigger_merger", R"({"join": true})", {decisions, decisions}},
                {"prescaler", R"({"factor": 2})", {hits}},
                {"checker", "{}", {stream(Content::fragments, read_format("counter"))}},
                {"latency_buffer", "{}", {fragments, decisions}},
                {"latency_buffer", "{}", {hits, decisions}},
                {"event_builder", R"({"match": "sequence"})", {fragments, others}},
                {"event_builder", R"({"match": "timestamp", "window": 5})", {fragments, others}},
                {"event_builder", R"({"match": "decision"})", {stream(Content::answers, {.span = 10}), decisions}}};
    }();
    return all;
}

std::string usual_records(const Stream& stream, char input, std::uint64_t n) {
    const Ticks time = 10 * n;
    const auto add = [&](Kind kind, const std::string& payload) {
        return input + record_of({0, kind, 0, stream.sources().front(), 10, n, time}, payload);
    };
    std::string records = add(Kind::watermark, {});
    if (stream.content == Content::hits) {
        return records + add(Kind::hits, raw(Hit{time}, Hit{time + 1}));
    }
    if (stream.content == Content::decisions) {
        return records + add(Kind::decision, raw(Window{time, time + 15}));
    }
    if (stream.content == Content::answers) {
        return records + add(Kind::event_open, raw(EventOpening{{time, time + 15}, n})) + add(Kind::fragment, "ab") +
               add(Kind::event_close, raw(Missing{}));
    }
    return records + (n == 2 ? add(Kind::absence, raw(Absence::lost)) : add(Kind::fragment, "abcd"));
}

Seeds record_series() {
    Seeds seeds;
    for (const auto& consumer : consumers()) {
        std::string seed{static_cast<char>(seeds.size())};
        for (std::uint64_t n = 0; n < 3; ++n) {
            for (std::size_t input = 0; input < consumer.inputs.size(); ++input) {
                seed += usual_records(consumer.inputs[input], static_cast<char>(input), n);
            }
        }
        seeds.push_back(std::move(seed));
    }
    return seeds;
}

void consume_records(Tape tape) {
    const Consumer& consumer = consumers()[tape.take<std::uint8_t>() % consumers().size()];
    TestBench bench{registry().at(consumer.type), consumer.settings, consumer.inputs};
    bool keeps_to_sizes = true;
    for (int count = 0; count < 64 && !tape.empty(); ++count) {
        const auto bits = tape.take<std::uint8_t>();
        const std::size_t input = bits % consumer.inputs.size();
        StoredRecord record = tape.record();
        if ((bits & 2U) != 0) {
            record.payload.resize(consumer.inputs[input].max_payload);
        }
        keeps_to_sizes = keeps_to_sizes && record.payload.size() <= consumer.inputs[input].max_payload;
        if (record.kind == Kind::watermark) {
            bench.input(input).watermark(record.timestamp);
        } else {
            bench.input(input).write(record, record.payload);
        }
        if ((bits & 4U) != 0) {
            bench.run();
        }
    }
    bench.finish();
    for (const auto& record : bench.records()) {
        // A link between hosts would refuse it.
        require(!keeps_to_sizes || !record.is_data() ||
                record.size <= bench.spec().output.value_or(Stream{}).max_payload);
    }
    Ticks watermark = 0;
    for (const auto& record : bench.records(Kind::watermark)) {
        require(std::exchange(watermark, record.timestamp) <= record.timestamp);
    }
}

const Target records_target{"records", record_series, consume_records};

}  // namespace
}  // namespace daqling::fuzz
