// A packet format, and packets on the path that all readers of the network share.

#include "daqling_core/module/test_bench.hpp"
#include "modules/packet_path/packet_path.hpp"
#include "test/fuzz/target.hpp"

namespace daqling::fuzz {
namespace {

using Packets = std::vector<std::vector<std::byte>>;

class TapeReader : public Source {
public:
    struct Settings : ReaderSettings {
        bool by_time = false;
    };

    static void describe(Description<Settings>& module) {
        ReaderSettings::describe(module);
        module.setting("by_time", &Settings::by_time, "As if a consumer matched by time.");
    }

    static void plan(const Settings& settings, Planner& planner) {
        settings.plan_fragments(planner, false);
        if (settings.sources.ids.size() > 256) {
            planner.refuse("sources", "would only be slow");
        }
        if (settings.by_time) {
            planner.match_by_time();
        }
    }

    TapeReader(const Settings& settings, Context& context, const Packets& packets)
        : path_{settings, context}, packets_{packets} {}

    Progress generate(Output& /*output*/) override {
        Ticks arrival = 0;
        for (const auto& packet : packets_) {
            path_.receive(packet, {.port = static_cast<std::uint16_t>(packet.size() % 2)}, arrival += 1000);
            path_.end_burst();
            if (packet.empty()) {
                path_.stop_doubting(true);
            }
        }
        return Progress::done();
    }

    void finish(Output& /*output*/) override { path_.finish(); }

private:
    PacketPath path_;
    const Packets& packets_;
};

Seeds packet_streams() {
    std::string packets{'\0'};
    for (const int count : {250, 251, 253, 252, 252, 254, 255, 256, 257, 100, 101, 102}) {
        for (const int source : {0, 1}) {
            packets += piece_of(raw(std::uint8_t(source), std::uint8_t(count), std::uint16_t(count * 256), char{5}));
        }
    }
    const std::string fields = R"("source": {"offset": 0, "bytes": 1}, "sequence": {"offset": 1, "bytes": 1})";
    const std::string time = R"("timestamp": {"offset": 2, "bytes": 2})";
    Seeds seeds{
        R"({"format": {)" + fields + R"(, "size": {"offset": 4, "bytes": 1}}, "source_offset": 0})" + packets,
        R"({"format": {)" + fields + "," + time + R"(, "span": 256}, "sources": 2, "max_lag": 900})" + packets,
        R"({"format": {)" + fields + "," + time + R"(}, "sparse": true, "max_disorder": 2})" + packets,
        R"({"format": {)" + fields + "," + time + R"(}, "sources": 2, "by_time": true})" + packets.substr(0, 127)};
    for (const auto& format : configs_in("formats")) {
        seeds.push_back(fmt::format(R"({{"format": {}}}{})", format, packets));
    }
    return seeds;
}

void check_accounts(const TestBench& bench, std::size_t packets) {
    const ModuleSnapshot status = bench.status();
    std::map<SourceId, std::vector<std::uint64_t>> sequences;
    for (const auto& record : bench.records(Kind::fragment)) {
        sequences[record.source].push_back(record.sequence);
    }
    std::uint64_t accounted = status.count("malformed") + status.count("unlearned");
    for (const auto& [id, account] : status.sources) {
        accounted += account.received;
        const auto& seen = sequences[id];
        require(seen.size() == account.received);
        if (!seen.empty()) {
            const auto [first, last] = std::ranges::minmax(seen);
            require(last - first + 1 == account.received - account.duplicate + account.lost);
        }
    }
    require(accounted == packets);
}

void read_packets(Tape tape) {
    const Value settings = tape.json();
    round_trip(settings.at("format"), read_format, write_format);
    Packets packets;
    while (!tape.empty()) {
        packets.push_back(tape.piece());
    }
    TestBench bench{make_module_type<TapeReader>("reader", std::cref(packets)), settings.dump()};
    bench.finish();
    check_accounts(bench, packets.size());
}

const Target packets_target{"packets", packet_streams, read_packets};

}  // namespace
}  // namespace daqling::fuzz
