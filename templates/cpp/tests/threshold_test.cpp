// One module on given records, without a system around it.

#include "daqling_core/module/registry.hpp"
#include "daqling_core/module/test_bench.hpp"

int main(int argc, char** argv) try {
    daqling::Registry registry;
    registry.add_folder(argc > 1 ? argv[1] : "build/modules");
    daqling::TestBench bench{registry.at("threshold"), R"({"level": 100})", {{.max_payload = 2}}};

    const auto give = [&](std::uint16_t amplitude) { bench.input().write({}, daqling::bytes_of(amplitude)); };
    give(99);
    give(100);
    bench.run();
    bench.send("move", R"({"level": 200})");
    give(150);
    give(250);
    bench.finish();

    std::vector<std::uint16_t> kept;
    for (const auto& record : bench.records(daqling::Kind::fragment)) {
        kept.push_back(record.items<std::uint16_t>().at(0));
    }
    if (kept != std::vector<std::uint16_t>{100, 250}) {
        throw daqling::Error{"it has kept {} pulses, and not just 100 and 250", kept.size()};
    }
    return 0;
} catch (const std::exception& error) {
    (void)std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
